//===- MatmulToQuantGPU.cpp - The loop over K -----------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "Slice.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/CodeField.h"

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
  int64_t steps =
      llvm::divideCeilSigned(matmul.getDepth(), schedule.getStepDepth());
  Int rank = getRank(b, schedule);
  Int row = getOffset(b, input, 0), record = getOffset(b, records, 1);
  auto loop = scf::ForOp::create(b, rank * steps / schedule.getSplit(),
                                 (rank + 1) * steps / schedule.getSplit(),
                                 Int::i32(b, 1),
                                 floatConstant(b, getSumsType(schedule), 0));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Int step(b, loop.getInductionVar());
  // A band says that several row tiles will want the same weights.
  Value weights = StageOp::create(
      b, getRecordTileType(schedule, matmul.getRecord()), records.whole,
      ValueRange{step * schedule.getWarpsK(), record, Int::i32(b, 0)},
      /*zero_fill=*/false, isPrepared(records.whole),
      /*read_once=*/schedule.getBand() == 1, schedule.getWeightStages());
  Value tile = StageOp::create(
      b, getInputTileType(schedule, input.whole.getType().getElementType()),
      input.whole, ValueRange{row, step * schedule.getStepDepth()},
      /*zero_fill=*/true, /*invariant=*/false, /*read_once=*/false,
      schedule.getInputStages());
  Value sums = ContractOp::create(b, tile, weights, loop.getRegionIterArg(0),
                                  matmul.getRecord(), schedule);
  scf::YieldOp::create(b, sums);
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
  Int row(b, block->getArgument(0)), column(b, block->getArgument(1));

  // Loads are clamped rather than masked, so rows can share them.
  SmallVector<Value> results;
  for (int64_t e = 0; e < 2; ++e) {
    SmallVector<Value> arguments = {b.createOrFold<arith::MulFOp>(
        vector::ExtractOp::create(b, block->getArgument(2), e),
        floatConstant(b, b.getF32Type(), 1 << getSumUnit(matmul.getRecord())))};
    for (auto [extra, map] :
         llvm::zip(matmul.getExtras(),
                   matmul.getMaps().getAsValueRange<AffineMapAttr>())) {
      SmallVector<Value> at = {row.min(rows - 1).toIndex(),
                               (column + e).min(columns - 1).toIndex()};
      arguments.push_back(memref::LoadOp::create(
          b, extra, applyPermutationMap(map, ArrayRef(at))));
    }
    results.push_back(matmul.inlineEpilogue(b, arguments));
  }

  bool isPaired =
      whole.getLayout().isIdentity() && whole.getDimSize(1) % 2 == 0;
  int64_t width = isPaired ? 2 : 1;
  for (int64_t e = 0; e < 2; e += width)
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
  if (input.whole.getType().getShape().back() != matmul.getDepth())
    return matmul.emitOpError("expected whole rows of the input");

  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  Value sums =
      emitSteps(b, matmul, input, getSlice(matmul.getRecords(), launch));
  emitEpilogue(b, matmul, ReduceOp::create(b, sums, schedule),
               getSlice(matmul.getInit(), launch).whole.getType());
  IRRewriter(b).eraseOp(matmul);
  return success();
}

namespace {
struct ConvertMatmulToQuantGPU
    : quant_opt::impl::ConvertMatmulToQuantGPUPassBase<
          ConvertMatmulToQuantGPU> {
  void runOnOperation() override {
    getOperation().walk([&](FusedMatmulOp matmul) {
      if (failed(convert(matmul)))
        signalPassFailure();
    });
  }
};
} // namespace
