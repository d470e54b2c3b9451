//===- PlanSharedMemory.cpp - Offsets in one buffer -----------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Target/Resources.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_PLANSHAREDMEMORYPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// | rings, most aligned first | scratch | mailbox, if there is room | ... |
/// barriers |
static LogicalResult plan(gpu::LaunchOp launch, const TargetInfo &target) {
  Block &body = launch.getBody().front();
  auto rings = llvm::to_vector(body.getOps<RingCreateOp>());
  auto mailboxes = llvm::to_vector(body.getOps<MailboxCreateOp>());
  auto scratches = llvm::to_vector(body.getOps<ScratchOp>());
  if (rings.empty() && mailboxes.empty() && scratches.empty())
    return success();
  if (mailboxes.size() > 1)
    return launch.emitOpError("expected at most one mailbox, got ")
           << mailboxes.size();
  ext::ScheduleAttr schedule = getSchedule(launch);
  int64_t total =
      target.getSharedBytesPerBlock(schedule ? schedule.getOccupancy() : 1);

  int64_t barriers = total, end = 0;
  llvm::partition(rings, [](RingCreateOp ring) {
    return ring.getType().getTile().getSwizzled();
  });
  for (RingCreateOp ring : rings) {
    TileType tile = ring.getType().getTile();
    int64_t stages = ring.getType().getStages();
    ring.setOffset(end);
    end += stages * getSlotBytes(tile.getBytes(), tile.getSwizzled());
    barriers -= 2 * stages * kBarrierBytes;
    ring.setBarriers(barriers);
  }
  for (ScratchOp scratch : scratches) {
    scratch.setOffset(end);
    end += getSlotBytes(scratch.getType().getNumElements(), /*swizzled=*/false);
  }
  for (auto memory : body.getOps<TensorMemoryCreateOp>())
    memory.setBarriers(barriers -= 2 * kBarrierBytes);
  for (MailboxCreateOp mailbox : mailboxes) {
    barriers -= kBarrierBytes;
    mailbox.setBarriers(barriers);
    int64_t bytes = mailbox.getType().getSlots() * kMailboxSlotBytes;
    bool overRings = end + bytes > barriers;
    mailbox.setOverRings(overRings);
    mailbox.setOffset(overRings ? 0 : end);
    end = overRings ? std::max(end, bytes) : end + bytes;
  }
  if (end > barriers)
    return launch.emitError("expected a kernel that fits in ")
           << total << " bytes of shared memory, got one that needs "
           << end + total - barriers;

  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  if (Value asked = launch.getDynamicSharedMemorySize())
    end = std::max(end, getConstantIntValue(asked).value_or(0));
  launch.getDynamicSharedMemorySizeMutable().assign(
      Int::i32(b, barriers == total ? end : total));
  return success();
}

namespace {
struct PlanSharedMemory
    : kernel::impl::PlanSharedMemoryPassBase<PlanSharedMemory> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    getOperation().walk([&](gpu::LaunchOp launch) {
      if (failed(plan(launch, *target)))
        signalPassFailure();
    });
  }
};
} // namespace
