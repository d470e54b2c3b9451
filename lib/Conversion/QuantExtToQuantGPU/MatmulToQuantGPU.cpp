//===- MatmulToQuantGPU.cpp - The loop over K -----------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "../GenericToGPU/Evaluator.h"
#include "Epilogue.h"
#include "Handover.h"
#include "Neighbours.h"
#include "Slice.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"

namespace quant_opt {
#define GEN_PASS_DEF_CONVERTMATMULTOQUANTGPUPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using namespace quant_opt::ext;
using namespace quant_opt::kernel;

static Int getOffset(ImplicitLocOpBuilder &b, const Slice &slice, int dim) {
  return Int(b,
             getValueOrCreateConstantIndexOp(b, b.getLoc(), slice.offsets[dim]))
      .toI32();
}

static bool isPrepared(Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  if (!argument)
    return false;
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return function && function.getArgAttr(argument.getArgNumber(),
                                         QuantExtDialect::kPreparedAttr);
}

/// The rows by which a tile at the input's end starts early. The copy engine
/// takes several times as long over a row that does not exist.
static Int getShift(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                    const Slice &input) {
  ScheduleAttr schedule = matmul.getScheduleAttr();
  if (schedule.getFamily() != Family::Tile)
    return Int::i32(b, 0);
  Int rows = Int(b, b.createOrFold<memref::DimOp>(input.whole, 0)).toI32();
  Int first = getOffset(b, input, 0);
  return first - first.min(rows.max(schedule.getRows()) - schedule.getRows());
}

/// Steps past the end of K need no mask: there the input reads as zero, and the
/// weights as earlier, finite ones.
static Value emitSteps(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                       const Slice &input, const Slice &records,
                       SegmentOp segment, Int shift) {
  ScheduleAttr schedule = matmul.getScheduleAttr();
  int64_t steps = countBlocks(matmul.getDepth(), schedule.getStepDepth());
  auto getFirstStep = [&](int64_t ahead) {
    return (getRank(b, schedule) + ahead) * steps / schedule.getSplit();
  };
  // One prologue serves all of a block's tiles.
  Value computed;
  if (schedule.getPrologue()) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        &matmul->getParentOfType<gpu::LaunchOp>().getBody().front());
    computed =
        emitPrologue(b, findFront(input.whole), schedule, getFirstStep(0),
                     schedule.getSteps(matmul.getDepth()));
  }

  Value first = segment ? segment.getFirst() : Value(getFirstStep(0));
  Value end = segment ? segment.getEnd() : Value(getFirstStep(1));
  auto loop = scf::ForOp::create(b, first, end, Int::i32(b, 1),
                                 floatConstant(b, getSumsType(schedule), 0));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Int step(b, loop.getInductionVar());
  auto stageRecords = [&](const Slice &source, bool readOnce, unsigned stages) {
    return StageOp::create(
        b, getRecordTileType(schedule, matmul.getRecord()), source.whole,
        ValueRange{step * schedule.getWarpsK(), getOffset(b, source, 1),
                   Int::i32(b, 0)},
        /*zero_fill=*/false, isPrepared(source.whole), readOnce, stages);
  };
  // A band says that several row tiles will want the same weights.
  Value weights = stageRecords(records, schedule.getBand() == 1,
                               schedule.getWeightStages());
  Type element = input.whole.getType().getElementType();
  Value tile;
  if (matmul.hasPanels())
    tile = stageRecords(input, /*readOnce=*/false, schedule.getInputStages());
  else if (computed)
    tile = ViewTileOp::create(b, getInputTileType(schedule, element), computed,
                              step - first);
  else
    tile = StageOp::create(b, getInputTileType(schedule, element), input.whole,
                           ValueRange{getOffset(b, input, 0) - shift,
                                      step * schedule.getStepDepth() +
                                          Value(getOffset(b, input, 1))},
                           /*zero_fill=*/true, /*invariant=*/false,
                           /*read_once=*/false, schedule.getInputStages(),
                           schedule.getMulticast());
  Value scales;
  if (matmul.hasGroupScales()) {
    Slice source = getSlice(matmul.getInputScales(),
                            matmul->getParentOfType<gpu::LaunchOp>());
    scales =
        StageOp::create(b, getScaleTileType(schedule), source.whole,
                        ValueRange{getOffset(b, source, 0) - shift,
                                   step * schedule.getWarpsK()},
                        /*zero_fill=*/false, /*invariant=*/false,
                        /*read_once=*/false, schedule.getInputStages() + 1);
  }
  Value sums = ContractOp::create(b, tile, weights, loop.getRegionIterArg(0),
                                  scales, matmul.getRecord(), schedule);
  scf::YieldOp::create(b, sums);
  return loop.getResult(0);
}

static LogicalResult convert(FusedMatmulOp matmul) {
  auto launch = matmul->getParentOfType<gpu::LaunchOp>();
  ScheduleAttr schedule = matmul.getScheduleAttr();
  if (!launch || !schedule || matmul.getResult() ||
      schedule.getWeightStages() == 0 || schedule.getInputStages() == 0)
    return matmul.emitOpError(
        "expected buffers and a complete schedule, in a gpu.launch");
  Slice input = getSlice(matmul.getInput(), launch);
  if (!matmul.hasPanels() &&
      input.whole.getType().getShape().back() != matmul.getDepth() &&
      matmul.getDepth() % schedule.getStepDepth() != 0)
    return matmul.emitOpError(
        "expected whole rows of the input, or whole steps");
  FusedGenericOp front =
      schedule.getPrologue() ? findFront(input.whole) : nullptr;
  if (schedule.getPrologue() && (!front || failed(checkEvaluable(front))))
    return matmul.emitOpError(
        "expected a fused_generic that writes the input, for the prologue");

  Slice output = getSlice(matmul.getInit(), launch);
  FusedGenericOp back =
      schedule.getEpilogue() ? findBack(launch, output.whole) : nullptr;
  if (schedule.getEpilogue() && (!back || failed(checkEvaluable(back))))
    return matmul.emitOpError("expected a fused_generic that reads the result "
                              "in segments, for the epilogue");

  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  SegmentOp segment;
  for (SegmentOp op : matmul->getBlock()->getOps<SegmentOp>())
    segment = op;
  Int shift = getShift(b, matmul, input);
  Value sums = emitSteps(b, matmul, input,
                         getSlice(matmul.getRecords(), launch), segment, shift);
  auto finish = [&](Value totals) {
    OpBuilder::InsertionGuard guard(b);
    emitEpilogue(b, matmul, ReduceOp::create(b, totals, schedule),
                 output.whole.getType(), shift);
  };
  if (segment) {
    emitHandover(b, segment, schedule.getSteps(matmul.getDepth()), schedule,
                 sums, finish);
    IRRewriter(b).eraseOp(segment);
  } else {
    finish(sums);
  }
  if (back) {
    IRRewriter rewriter(b);
    rewriter.moveOpBefore(launch, back);
    b.setInsertionPoint(matmul);
    emitBack(b, back, schedule, getOffset(b, output, 1), matmul.getTileWidth(),
             output.whole.getType().getDimSize(1));
    rewriter.eraseOp(back);
  }
  IRRewriter(b).eraseOp(matmul);
  return success();
}

namespace {
struct ConvertMatmulToQuantGPU
    : quant_opt::impl::ConvertMatmulToQuantGPUPassBase<
          ConvertMatmulToQuantGPU> {
  void runOnOperation() override {
    SetVector<Operation *> fronts;
    SmallVector<FusedMatmulOp> matmuls;
    getOperation().walk([&](FusedMatmulOp matmul) {
      matmuls.push_back(matmul);
      if (auto launch = matmul->getParentOfType<gpu::LaunchOp>();
          launch && getSchedule(launch) && getSchedule(launch).getPrologue())
        fronts.insert(findFront(getSlice(matmul.getInput(), launch).whole));
    });
    for (FusedMatmulOp matmul : matmuls)
      if (failed(convert(matmul)))
        return signalPassFailure();
    // Only the number of rows is still asked of a front's result.
    for (Operation *front : fronts)
      if (front &&
          llvm::none_of(
              cast<FusedGenericOp>(front).getInits().front().getUsers(),
              llvm::IsaPred<StageOp>))
        IRRewriter(front).eraseOp(front);
  }
};
} // namespace
