//===- Resources.cpp - What a schedule takes of an SM ---------------------===//

#include "quant-opt/Target/Resources.h"

#include "quant-opt/Target/RecordLayout.h"

using namespace quant_opt;
using namespace quant_opt::ext;

static constexpr int64_t kMaxStages = 32;

unsigned quant_opt::getLanesPerQuad(ScheduleAttr schedule) {
  return std::min(4U, (schedule.getRows() + 1) / 2);
}

int64_t quant_opt::getMailboxSlots(ScheduleAttr schedule) {
  if (schedule.getParts() == 1)
    return 0;
  int64_t owned = llvm::divideCeil(
      schedule.getRecords() * schedule.getRowGroups(), schedule.getSplit());
  return owned * schedule.getWarpsN() * (schedule.getParts() - 1) * 8 *
         getLanesPerQuad(schedule);
}

bool quant_opt::hasRoomForMailbox(ScheduleAttr schedule,
                                  const TargetInfo &target) {
  return getMailboxSlots(schedule) * kMailboxSlotBytes <=
         target.getSharedBytesPerBlock(schedule.getOccupancy()) / 6;
}

static unsigned getSumRegisters(ScheduleAttr schedule) {
  // The products of an 8-bit input take as much as one more record's sums.
  return (schedule.getRecords() + schedule.isNarrow()) *
         schedule.getRowGroups() * 4;
}

RegisterSplit quant_opt::splitRegisters(ScheduleAttr schedule,
                                        const TargetInfo &target) {
  unsigned warps = schedule.getWarps();
  unsigned even = target.getRegistersPerThread(
      warps + (schedule.getPrologue() ? 1 : kProducerWarps),
      schedule.getOccupancy());
  if (schedule.getFamily() != Family::Tile || schedule.getOccupancy() > 1 ||
      getSumRegisters(schedule) + 72 <= even)
    return {even, even, false};
  // Registers move between whole warpgroups.
  unsigned kept = warps > 2 * kWarpgroupWarps ? 32 : 40;
  unsigned spare = (even - kept) * kWarpgroupWarps / warps / 8 * 8;
  unsigned consumers = std::min(even + spare, 248U);
  if (consumers == even)
    return {even, even, false};
  return {consumers, kept, true};
}

unsigned quant_opt::estimateRegisters(ScheduleAttr schedule,
                                      RecordAttr record) {
  unsigned sums = getSumRegisters(schedule);
  auto countWords = [&](unsigned bits) {
    return llvm::divideCeil(record.getGroups() * 2 * bits, 32);
  };
  unsigned loaded = schedule.getRecords() *
                    (getLaneWords(record) + countWords(record.getScaleBits()) +
                     countWords(record.getZeroBits()));
  // What a group's scales and zero points become takes more than they do.
  if (record.getScaleBits() > 16 || record.getZeroBits() > 8 ||
      record.getGroups() > 1)
    loaded +=
        schedule.getFamily() == Family::Tile ? 8 : 4 * schedule.getRecords();
  if (schedule.getFamily() == Family::Tile)
    return sums + loaded +
           (schedule.isNarrow() ? 22 * schedule.getRecords() : 48);
  if (schedule.getScaling() == Scaling::Sum)
    sums += 4 * schedule.getRowGroups() + 4;
  return sums + loaded + 4 * schedule.getRowGroups() + 16;
}

int64_t quant_opt::getPrologueTeam(ScheduleAttr schedule) {
  unsigned rows = schedule.getRows(), warps = schedule.getWarps();
  return warps >= rows ? warps / rows * kWarpSize
                       : llvm::bit_floor(warps * kWarpSize / rows);
}

bool quant_opt::suits(ScheduleAttr schedule, const Problem &problem) {
  bool hasAllRows = problem.rows >= 0 && problem.rows <= schedule.getRows();
  if (schedule.getEpilogue() &&
      !(problem.backColumns && hasAllRows && schedule.getSplit() == 1 &&
        schedule.getTileColumns() % *problem.backColumns == 0))
    return false;
  // Half of a tile is half of its panels, or half of its only one.
  if (schedule.getMulticast() && problem.isNarrow() &&
      schedule.getWarpsK() > 1 && schedule.getWarpsK() % 2 != 0)
    return false;
  if (problem.isDiagonal)
    return RecordAttr::kDepth % schedule.getTileColumns() == 0 &&
           schedule.getParts() == 1 && !schedule.getPrologue() &&
           !schedule.getMulticast();
  // Rows come in eights, and their teams must fill whole warps.
  constexpr int64_t kLeastTeam = kWarpSize / 8;
  return !schedule.getPrologue() || (problem.front && hasAllRows &&
                                     getPrologueTeam(schedule) >= kLeastTeam);
}

ScheduleAttr quant_opt::fillStages(ScheduleAttr schedule,
                                   const Problem &problem,
                                   const TargetInfo &target) {
  RecordAttr record = problem.record;
  int64_t steps = schedule.getSteps(problem.depth);
  auto getStageBytes = [](int64_t bytes, bool swizzled) -> int64_t {
    return getSlotBytes(bytes, swizzled) + 2 * kBarrierBytes;
  };
  int64_t inputBytes = getStageBytes(
      schedule.getRows() * schedule.getStepDepth() * problem.getInputBytes(),
      schedule.getRows() > 1);
  int64_t weightBytes = getStageBytes(
      record.getWords() * 4 * schedule.getWarpsK() * schedule.getTileRecords(),
      false);

  int64_t room = target.getSharedBytesPerBlock(schedule.getOccupancy()) -
                 2 * kBarrierBytes;
  // The scales have a ring of their own, with one stage more.
  if (problem.hasInputScales) {
    int64_t scaleBytes = getStageBytes(
        int64_t{4} * schedule.getRows() * schedule.getWarpsK(), false);
    inputBytes += scaleBytes;
    room -= scaleBytes;
  }
  if (schedule.getFamily() == Family::Panel)
    inputBytes = weightBytes;
  if (schedule.getPrologue())
    room -=
        getSlotBytes(schedule.getRows() * problem.front->scratchBytes, false);
  int64_t mailboxBytes = getMailboxSlots(schedule) * kMailboxSlotBytes;
  if (mailboxBytes > room)
    return {};
  if (hasRoomForMailbox(schedule, target))
    room -= mailboxBytes;

  // A block that takes several tiles copies ahead into the next.
  int64_t useful = kMaxStages;
  if (schedule.getParts() > 1 || schedule.getBlocks() == 0)
    useful = std::clamp<int64_t>(
        steps, 2,
        schedule.getFamily() == Family::Panel ? kMaxPanelStages : kMaxStages);

  int64_t inputs = schedule.getInputStages();
  int64_t weights = schedule.getWeightStages();
  // A prologue leaves all of the block's input in shared memory, without a
  // ring.
  if (schedule.getPrologue()) {
    room -= steps * inputBytes;
    inputBytes = 0;
    inputs = 2;
  }
  if (inputs == 0)
    inputs = std::min(useful, weights == 0 ? room / (inputBytes + weightBytes)
                                           : (room - weights * weightBytes) /
                                                 inputBytes);
  if (weights == 0)
    weights = std::min(useful, (room - inputs * inputBytes) / weightBytes);
  if ((schedule.getInputStages() == 0 && inputs < 2) ||
      (schedule.getWeightStages() == 0 && weights < 2))
    return {};
  return ScheduleAttr::get(
      schedule.getContext(), schedule.getFamily(), schedule.getRows(),
      schedule.getRecords(), schedule.getWarpsN(), schedule.getWarpsK(),
      schedule.getSplit(), schedule.getScaling(), schedule.getOccupancy(),
      schedule.getBlocks(), schedule.getBand(), weights, inputs,
      schedule.getPrologue(), schedule.getEpilogue(), schedule.getMulticast(),
      schedule.getBalanced());
}
