//===- QuantGPUToNVVM.cpp - The pass --------------------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "Patterns.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace quant_opt {
#define GEN_PASS_DEF_CONVERTQUANTGPUTONVVMPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using namespace quant_opt::kernel;

/// The patterns find a ring's or a mailbox's barriers through its creator.
static LogicalResult checkLowerable(Operation *op, const TargetInfo &target) {
  if (!isa_and_present<QuantGPUDialect>(op->getDialect()) ||
      isa<TensorMapOp>(op))
    return success();
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (!launch)
    return op->emitOpError("expected to be in a gpu.launch");
  auto mailbox = dyn_cast<MailboxCreateOp>(op);
  auto ring = dyn_cast<RingCreateOp>(op);
  if ((isa<WarpgroupMmaOp, NarrowMmaOp, MmaWaitOp>(op) &&
       !target.hasWarpgroupMma) ||
      (isa<StartSuccessorOp, AwaitPredecessorOp, PrefetchOp>(op) &&
       !target.hasDependentLaunch) ||
      (isa<ScaledMmaOp>(op) && !target.hasScaledMma) ||
      (isa<TensorMemoryCreateOp>(op) && !target.hasTensorMemory) ||
      (((mailbox && mailbox.getCluster() > 1) ||
        (ring && ring.getMulticast())) &&
       !target.hasClusters))
    return op->emitOpError("is not available on ") << target.chip;
  if (auto put = dyn_cast<RingPutOp>(op);
      put &&
      launch->isAncestor(put.getSource().getParentBlock()->getParentOp()))
    return op->emitOpError("expected a source from outside the launch");
  if ((isa<RingCreateOp, MailboxCreateOp, ScratchOp>(op) &&
       !op->hasAttr("offset")) ||
      (isa<RingCreateOp, MailboxCreateOp, TensorMemoryCreateOp>(op) &&
       !op->hasAttr("barriers")))
    return op->emitOpError("expected planned shared memory");
  for (Value operand : op->getOperands())
    if ((isa<RingType, MailboxType>(operand.getType()) ||
         (isa<ViewTileOp>(op) && isa<MemRefType>(operand.getType()))) &&
        !isa_and_present<RingCreateOp, MailboxCreateOp, ScratchOp>(
            operand.getDefiningOp()))
      return op->emitOpError("expected an operand straight from its creator");
  return success();
}

/// These kernels run for microseconds, so fetching more instructions costs more
/// than unrolling saves.
static void keepLoopsRolled(gpu::LaunchOp launch) {
  if (!getSchedule(launch))
    return;
  MLIRContext *context = launch.getContext();
  auto unroll = LLVM::LoopUnrollAttr::get(
      context, /*disable=*/BoolAttr::get(context, true), {}, {}, {}, {}, {},
      {});
  auto annotation = LLVM::LoopAnnotationAttr::get(
      context, {}, {}, {}, unroll, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {});
  launch.walk(
      [&](scf::ForOp loop) { loop->setAttr("loop_annotation", annotation); });
}

namespace {
struct ConvertQuantGPUToNVVM
    : quant_opt::impl::ConvertQuantGPUToNVVMPassBase<ConvertQuantGPUToNVVM> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<TargetInfo> info = lookupTarget(getOperation(), chip);
    if (failed(info) || getOperation()
                            .walk([&](Operation *op) {
                              return WalkResult(checkLowerable(op, *info));
                            })
                            .wasInterrupted())
      return signalPassFailure();

    getOperation().walk(keepLoopsRolled);

    MLIRContext *context = &getContext();
    Converter converter(*info);
    RewritePatternSet patterns(context);
    populateBlockScaledPatterns(converter, patterns);
    populateDecodePatterns(converter, patterns);
    populateFlagPatterns(converter, patterns);
    populateWarpgroupPatterns(converter, patterns);
    populateFragmentPatterns(converter, patterns);
    populateMailboxPatterns(converter, patterns);
    populateRingPatterns(converter, patterns);
    populateRolePatterns(converter, patterns);

    ConversionTarget target(*context);
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    target.addIllegalDialect<QuantGPUDialect>();
    target.addLegalOp<TensorMapOp>();
    if (failed(
            applyFullConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
