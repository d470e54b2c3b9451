//===- MatmulToQuantGPU.cpp - The loop over K -----------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "../GenericToGPU/Evaluator.h"
#include "Neighbours.h"
#include "Slice.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Real.h"
#include "quant-opt/Target/CodeField.h"
#include <numeric>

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

/// Steps past the end of K need no mask: there the input reads as zero, and the
/// weights as earlier, finite ones.
static Value emitSteps(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                       const Slice &input, const Slice &records) {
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

  Int first = getFirstStep(0), end = getFirstStep(1);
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
                              step - Value(first));
  else
    tile = StageOp::create(
        b, getInputTileType(schedule, element), input.whole,
        ValueRange{getOffset(b, input, 0), step * schedule.getStepDepth() +
                                               Value(getOffset(b, input, 1))},
        /*zero_fill=*/true, /*invariant=*/false, /*read_once=*/false,
        schedule.getInputStages());
  Value sums = ContractOp::create(b, tile, weights, loop.getRegionIterArg(0),
                                  matmul.getRecord(), schedule);
  scf::YieldOp::create(b, sums);
  return loop.getResult(0);
}

/// `count` terms of one factor of a product, from `at`, in f32.
static SmallVector<Real> loadTerms(ImplicitLocOpBuilder &b, Value factor,
                                   AffineMap map, SmallVector<Value> at,
                                   int64_t count) {
  MemRefType whole =
      getSlice(factor,
               b.getBlock()->getParent()->getParentOfType<gpu::LaunchOp>())
          .whole.getType();
  Value run;
  if (whole.getLayout().isIdentity() &&
      map.getResults().back() == b.getAffineDimExpr(2) &&
      whole.getShape().back() % count == 0) {
    auto load = vector::LoadOp::create(
        b, VectorType::get(count, whole.getElementType()), factor,
        applyPermutationMap(map, ArrayRef(at)));
    load.setAlignment(
        std::min<int64_t>(count * whole.getElementTypeBitWidth() / 8, 16));
    run = load;
  }
  SmallVector<Real> terms;
  Int first(b, at.back());
  for (int64_t i = 0; i < count; ++i) {
    at.back() = first + i;
    terms.emplace_back(
        b, run ? Value(vector::ExtractOp::create(b, run, i))
               : memref::LoadOp::create(
                     b, factor, applyPermutationMap(map, ArrayRef(at))));
  }
  return terms;
}

static Value loadExtra(ImplicitLocOpBuilder &b, const Extra &extra,
                       SmallVector<Value> at) {
  if (!extra.isProduct())
    return memref::LoadOp::create(
        b, extra.values.front(),
        applyPermutationMap(extra.maps.front(), ArrayRef(at)));
  int64_t length = extra.getLength(), count = std::gcd(length, 8);
  at.emplace_back();
  auto addTerms = [&](Value first, Value sofar) -> Value {
    at.back() = first;
    Real sum(b, sofar);
    SmallVector<Real> left =
        loadTerms(b, extra.values[0], extra.maps[0], at, count);
    for (auto [one, other] : llvm::zip(
             left, loadTerms(b, extra.values[1], extra.maps[1], at, count)))
      sum = one.fma(Value(other), Value(sum));
    return sum;
  };
  // Without a loop, all rows share the loads of a column's factors.
  constexpr int64_t kMaxUnrolled = 16;
  Value sum = Real::constant(b, 0);
  if (length <= kMaxUnrolled) {
    for (int64_t first = 0; first < length; first += count)
      sum = addTerms(Int::index(b, first), sum);
    return sum;
  }
  auto loop = scf::ForOp::create(b, Int::index(b, 0), Int::index(b, length),
                                 Int::index(b, count), sum);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(
      b, addTerms(loop.getInductionVar(), loop.getRegionIterArg(0)));
  return loop.getResult(0);
}

static void emitEpilogue(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                         ReduceOp reduce, MemRefType whole) {
  Value output = matmul.getInit();
  Block *block = b.createBlock(
      &reduce.getEpilogue(), {},
      {b.getI32Type(), b.getI32Type(), VectorType::get(2, b.getF32Type())},
      SmallVector<Location>(3, b.getLoc()));
  Int rows = Int(b, b.createOrFold<memref::DimOp>(output, 0)).toI32();
  Int columns = Int(b, b.createOrFold<memref::DimOp>(output, 1)).toI32();
  Int row(b, block->getArgument(0)),
      column = Int(b, block->getArgument(1)) / matmul.getSums();
  int64_t count = 2 / matmul.getSums();

  // Loads are clamped rather than masked, so rows can share them.
  SmallVector<Value> results;
  for (int64_t e = 0; e < count; ++e) {
    SmallVector<Value> arguments;
    for (int64_t i = 0; i < matmul.getSums(); ++i)
      arguments.push_back(
          Real(b, vector::ExtractOp::create(b, block->getArgument(2), e + i)) *
          std::ldexp(1.0,
                     matmul.hasPanels() ? 0 : getSumUnit(matmul.getRecord())));
    for (const Extra &extra : matmul.getExtraArguments())
      arguments.push_back(loadExtra(b, extra,
                                    {row.min(rows - 1).toIndex(),
                                     (column + e).min(columns - 1).toIndex()}));
    results.push_back(matmul.inlineEpilogue(b, arguments));
  }

  bool isPaired = count == 2 && whole.getLayout().isIdentity() &&
                  whole.getDimSize(1) % 2 == 0 &&
                  whole.getElementTypeBitWidth() >= 8;
  for (int64_t e = 0; e < count; e += isPaired ? 2 : 1)
    emitIf(b, (row < rows) & (column + e < columns), [&] {
      SmallVector<Value> at = {row.toIndex(), (column + e).toIndex()};
      if (!isPaired) {
        memref::StoreOp::create(b, results[e], output, at);
        return;
      }
      Value pair = vector::FromElementsOp::create(
          b, VectorType::get(2, whole.getElementType()), results);
      vector::StoreOp::create(b, pair, output, at)
          .setAlignment(whole.getElementTypeBitWidth() / 4);
    });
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
  Value sums =
      emitSteps(b, matmul, input, getSlice(matmul.getRecords(), launch));
  emitEpilogue(b, matmul, ReduceOp::create(b, sums, schedule),
               output.whole.getType());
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
