//===- Roles.cpp - Warps and their roles ----------------------------------===//

#include "Copies.h"
#include "Patterns.h"

#include "quant-opt/Target/TargetInfo.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// Taking the number from lane 0 tells ptxas that it is uniform, so addresses
/// and branches that depend on it stay out of the per-lane registers.
static Replacement lowerWarpId(Emitter &b, WarpIdOp, WarpIdOp::Adaptor) {
  return {NVVM::ShflOp::create(b, b.getI32Type(), Int::i32(b, -1),
                               getThread(b) / kWarpSize, Int::i32(b, 0),
                               Int::i32(b, kWarpSize - 1), NVVM::ShflKind::idx,
                               nullptr)};
}

static Replacement lowerBarrier(Emitter &b, BarrierOp op, BarrierOp::Adaptor) {
  if (op.getWarps() == 0)
    NVVM::SyncWarpOp::create(b, Int::i32(b, -1));
  else
    synchronizeWarps(b, op.getNumber(), op.getWarps());
  return {};
}

static Replacement lowerStartSuccessor(Emitter &b, StartSuccessorOp,
                                       StartSuccessorOp::Adaptor) {
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
  return {};
}

static Replacement lowerPrefetch(Emitter &b, PrefetchOp op,
                                 PrefetchOp::Adaptor) {
  NVVM::CpAsyncBulkPrefetchOp::create(
      b, advance(b, getGlobal(b, op.getSource()), op.getFirst()), op.getBytes(),
      nullptr);
  return {};
}

static Replacement lowerAwaitPredecessor(Emitter &b, AwaitPredecessorOp,
                                         AwaitPredecessorOp::Adaptor) {
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
  return {};
}

namespace {
/// ptxas honours `setmaxnreg` only in the two arms of a single branch.
struct SpecializeLowering : OpConversionPattern<SpecializeOp> {
  SpecializeLowering(const Converter &converter, MLIRContext *context)
      : OpConversionPattern(converter, context), target(converter.target) {}

  LogicalResult
  matchAndRewrite(SpecializeOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    if (target.hasBulkCopies)
      NVVM::FenceMbarrierInitOp::create(b);
    auto rings = op->getBlock()->getOps<RingCreateOp>();
    bool isShared = llvm::any_of(
        rings, [](RingCreateOp ring) { return ring.getMulticast(); });
    NVVM::Barrier0Op::create(b);
    if (isShared) {
      NVVM::ClusterArriveRelaxedOp::create(b, nullptr);
      NVVM::ClusterWaitOp::create(b, nullptr);
    }
    Int warp = getWarp(b);
    auto branch =
        scf::IfOp::create(b, warp < op.getWarps(), /*withElseRegion=*/true);
    auto enter = [&](scf::YieldOp end, int side,
                     NVVM::SetMaxRegisterAction action) {
      b.setInsertionPoint(end);
      if (std::optional<ArrayRef<int32_t>> registers = op.getRegisters())
        NVVM::SetMaxRegisterOp::create(b, (*registers)[side], action);
    };
    auto moveHere = [&](Region &role) {
      rewriter.inlineBlockBefore(&role.front(), b.getBlock(),
                                 b.getInsertionPoint());
    };

    enter(branch.thenYield(), 0, NVVM::SetMaxRegisterAction::increase);
    moveHere(op.getConsumers());
    // A block stays until the other has stopped arriving at its barriers.
    if (isShared) {
      NVVM::ClusterArriveOp::create(b, nullptr);
      NVVM::ClusterWaitOp::create(b, nullptr);
    }
    enter(branch.elseYield(), 1, NVVM::SetMaxRegisterAction::decrease);
    int64_t number = op.getWarps();
    for (Region &producer : op.getProducers())
      emitIf(b, warp.equals(number++), [&] { moveHere(producer); });
    // A thread's own copies must land before it exits.
    if (llvm::any_of(rings, [&](RingCreateOp ring) {
          return isCopiedByLanes(ring.getType().getTile(), target);
        })) {
      NVVM::CpAsyncCommitGroupOp::create(b);
      NVVM::CpAsyncWaitGroupOp::create(b, 0);
    }
    rewriter.eraseOp(op);
    return success();
  }

  const TargetInfo &target;
};
} // namespace

void kernel::populateRolePatterns(const Converter &converter,
                                  RewritePatternSet &patterns) {
  patterns.add<SpecializeLowering>(converter, patterns.getContext());
  addLowerings(converter, patterns, lowerWarpId, lowerBarrier, lowerPrefetch,
               lowerStartSuccessor, lowerAwaitPredecessor);
}
