//===- Resources.h - What a schedule takes of an SM -------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_RESOURCES_H
#define QUANT_OPT_TARGET_RESOURCES_H

#include "quant-opt/Target/Problem.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt {

/// One warp copies weights and one copies the input.
inline constexpr unsigned kProducerWarps = 2;
/// Tensor memory has room for the scales of this many steps.
inline constexpr int64_t kMaxPanelStages = 8;

inline constexpr int64_t kBarrierBytes = 8;
inline constexpr int64_t kMailboxSlotBytes = 16;

/// What a tile takes in a ring. Copies go to multiples of 128 bytes, and a
/// swizzle repeats every 1024.
inline int64_t getSlotBytes(int64_t tileBytes, bool swizzled) {
  return llvm::divideCeilSigned(tileBytes, swizzled ? 1024 : 128) *
         (swizzled ? 1024 : 128);
}

/// Of each four lanes, how many hold rows of the tile.
unsigned getLanesPerQuad(ext::ScheduleAttr schedule);

/// The slots that a block's mailbox needs; 0 if K is not divided.
int64_t getMailboxSlots(ext::ScheduleAttr schedule);

/// Whether the mailbox is small enough to get memory of its own, which saves a
/// barrier over the cluster.
bool hasRoomForMailbox(ext::ScheduleAttr schedule, const TargetInfo &target);

/// The registers of each consumer thread and each producer thread.
struct RegisterSplit {
  unsigned consumers;
  unsigned producers;
  /// The two differ from what the kernel starts with.
  bool rebalanced;
};
RegisterSplit splitRegisters(ext::ScheduleAttr schedule,
                             const TargetInfo &target);

/// The fewest registers with which a consumer does not spill, estimated.
unsigned estimateRegisters(ext::ScheduleAttr schedule, ext::RecordAttr record);

/// The threads that compute each row in a prologue: whole warps, or a power of
/// two of lanes.
int64_t getPrologueTeam(ext::ScheduleAttr schedule);

/// Whether a prologue or an epilogue has its op and whole segments of all rows,
/// and a diagonal's tile lies within one of its blocks.
bool suits(ext::ScheduleAttr schedule, const Problem &problem);

/// `schedule`, with as many stages as fit where it leaves them open. Null if
/// not even two do.
ext::ScheduleAttr fillStages(ext::ScheduleAttr schedule, const Problem &problem,
                             const TargetInfo &target);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_RESOURCES_H
