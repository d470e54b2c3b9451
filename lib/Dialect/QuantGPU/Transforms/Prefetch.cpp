//===- Prefetch.cpp - Work for the time before a wait ---------------------===//

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_PREFETCHPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// What can be fetched of a static `buffer`.
static int64_t countBytes(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  return type.getNumElements() * type.getElementTypeBitWidth() / 128 * 16;
}

/// A bias or a norm's weight has left the cache since the last token.
static void fetchSmallOperands(gpu::LaunchOp launch) {
  constexpr int64_t kPieceBytes = 8 << 10, kMostBytes = 128 << 10;
  if (launch
          .walk([](Operation *op) {
            return WalkResult(failure(
                isa<kernel::PrefetchOp, NVVM::CpAsyncBulkPrefetchOp>(op)));
          })
          .wasInterrupted())
    return;
  SetVector<Value> operands;
  launch.walk([&](Operation *op) {
    if (!isa<memref::LoadOp, vector::LoadOp>(op))
      return;
    Value buffer = op->getOperand(0);
    while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
      buffer = view.getViewSource();
    auto type = dyn_cast<MemRefType>(buffer.getType());
    if (isa<BlockArgument>(buffer) && type && type.getRank() == 1 &&
        type.hasStaticShape() && type.getElementType().isIntOrFloat() &&
        countBytes(buffer) > 0 && countBytes(buffer) <= kMostBytes)
      operands.insert(buffer);
  });
  auto b = ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(),
                                              &launch.getBody().front());
  for (Value buffer : operands) {
    int64_t bytes = countBytes(buffer);
    Int piece = getBlock(b);
    emitIf(b,
           getThread(b).equals(0) &
               (piece < llvm::divideCeilSigned(bytes, kPieceBytes)),
           [&] {
             Int first = piece * kPieceBytes;
             kernel::PrefetchOp::create(
                 b, buffer, first,
                 (Int::i32(b, bytes) - first).min(kPieceBytes));
           });
  }
}

namespace {
struct Prefetch : kernel::impl::PrefetchPassBase<Prefetch> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    if (target->hasDependentLaunch)
      getOperation().walk(fetchSmallOperands);
  }
};
} // namespace
