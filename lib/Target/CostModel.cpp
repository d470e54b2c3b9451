//===- CostModel.cpp - How long a schedule takes --------------------------===//

// The constants are a least-squares fit to timings on Hopper. They only have to
// rank schedules.

#include "quant-opt/Target/CostModel.h"

#include "quant-opt/Target/CodeField.h"
#include "quant-opt/Target/RecordLayout.h"
#include "quant-opt/Target/Resources.h"

#include <cmath>

using namespace quant_opt;
using namespace quant_opt::ext;

static constexpr double kCyclesPerMicrosecond = 1800;
/// From L2 into one SM.
static constexpr double kSMBytesPerMicrosecond = 120e3;

/// About how many instructions a warp needs to decode one record.
static double countDecoding(const Problem &problem, ScheduleAttr schedule) {
  RecordAttr record = problem.record;
  if (record.getBits() == 16)
    return 8;
  bool isInteger = record.getCode().isInteger();
  if (problem.isNarrow())
    return (record.getBits() == 8       ? 30
            : problem.input.isInteger() ? 40
                                        : 76) +
           (problem.input.isInteger() + problem.hasInputScales + 1) * 4.0 *
               schedule.getRowGroups();
  bool isHalf = canMultiplyBare(mlir::cast<mlir::FloatType>(problem.input));
  double perRegister = record.getBits() == 4 ? 2.25 + 0.5 * !isHalf : 3.75;
  if (isInteger && record.getBits() == 8)
    perRegister = isHalf ? 1.5 : 3.5;
  else if (isInteger)
    perRegister = isHalf ? 1.25 : 1.75;

  double perGroup = record.getScaleBits() == 8 && !isHalf ? 6 : 0;
  if (schedule.getScaling() == Scaling::Sum) {
    perRegister += isInteger || isHalf ? 0 : 1;
    double sums = schedule.getRows() == 1 ? 2 : 4 * schedule.getRowGroups();
    perGroup += isInteger ? 8 + 2 * sums : 12 + sums;
  } else {
    bool hasFloatZeros = record.getZeroBits() > 8;
    bool hasTwoFactors =
        record.getScaleBits() == 32 ||
        mlir::isa_and_present<mlir::Float8E8M0FNUType>(record.getScale());
    perRegister += llvm::count(std::array{isInteger, hasFloatZeros,
                                          hasTwoFactors, !!record.getScale()},
                               true);
    perGroup += hasFloatZeros ? 20 : 5;
  }
  return kRecordRegisters * perRegister +
         static_cast<double>(record.getGroups()) * perGroup;
}

/// The cycles that an SM spends on one record, given enough warps.
static double getRecordCycles(const Problem &problem, ScheduleAttr schedule) {
  double rows = 8.0 * schedule.getRowGroups();
  double decoding = countDecoding(problem, schedule) / 4;
  // Decoding hides behind the tensor cores only in part.
  if (schedule.getFamily() == Family::Tile)
    return std::hypot(17 + 1.4 * decoding,
                      0.47 * rows *
                          static_cast<double>(problem.getInputBytes()));
  // A warp's records share the input's fragments, and their sum.
  double shared = 1.0 / schedule.getRecords();
  if (schedule.getScaling() == Scaling::Sum &&
      problem.record.getCode().isInteger())
    return 8 + decoding + 1.46 * rows * (1 + shared);
  return 8 + decoding + rows * (1.4 + 0.4 * shared);
}

static double getStepTime(const Problem &problem, ScheduleAttr schedule) {
  // Each quarter of an SM runs its own warps, and needs several to hide
  // latency.
  double warps = std::ceil(schedule.getWarps() / 4.0);
  double cycles =
      4 * warps *
      (schedule.getRecords() * getRecordCycles(problem, schedule) + 9.5) *
      (1 + 0.34 / (warps * warps));
  int64_t bytes = schedule.getStepDepth() * schedule.getRows() *
                      problem.getInputBytes() / schedule.getSharers() +
                  problem.record.getWords() * 4 * schedule.getWarpsK() *
                      schedule.getTileRecords();
  return std::max(cycles / kCyclesPerMicrosecond,
                  static_cast<double>(bytes) / kSMBytesPerMicrosecond);
}

/// From a tile's last step to its last store.
static double getFinishTime(ScheduleAttr schedule, const TargetInfo &target) {
  int64_t results = schedule.getTileColumns() * 8 * schedule.getRowGroups();
  double time = 7e-5 * static_cast<double>(results) / schedule.getSplit();
  time += 3.3e-5 *
          static_cast<double>(getMailboxSlots(schedule) * kMailboxSlotBytes);
  if (schedule.getSplit() > 1)
    time += 0.42;
  if (!hasRoomForMailbox(schedule, target))
    time += schedule.getFamily() == Family::Stream ? 1.2 : 0.55;
  return time;
}

unsigned quant_opt::countMultiprocessors(const Problem &problem,
                                         const TargetInfo &target) {
  return std::lround(problem.share * target.multiprocessors);
}

double quant_opt::estimateTime(const Problem &problem, ScheduleAttr schedule,
                               const TargetInfo &target) {
  using llvm::divideCeilSigned;
  int64_t split = schedule.getSplit();
  int64_t tiles = divideCeilSigned(problem.rows, int64_t{schedule.getRows()}) *
                  divideCeilSigned(problem.columns, schedule.getTileColumns() *
                                                        schedule.getSharers()) *
                  schedule.getSharers();
  // A cluster stays within one group of SMs, and groups come in even sizes.
  int64_t usable =
      countMultiprocessors(problem, target) * (split <= 2 ? 20 : 17) / 20;
  auto rounds = static_cast<double>(
      divideCeilSigned(tiles, std::max<int64_t>(usable / split, 1)));
  double handover = 0;
  if (schedule.getBalanced()) {
    rounds = static_cast<double>(tiles) / static_cast<double>(usable);
    handover = (1 + std::ceil(1 / rounds)) *
               (0.5 + 4e-5 * static_cast<double>(schedule.getTileColumns() *
                                                 schedule.getRows()));
  }
  int64_t steps = schedule.getSteps(problem.depth);

  double computing =
      rounds * static_cast<double>(steps) * getStepTime(problem, schedule);
  if (int64_t stages = schedule.getWeightStages(); steps > stages)
    computing *= 1 + 0.19 / static_cast<double>(stages * stages);
  int64_t bytes = problem.getWeightBytes() +
                  2 * problem.rows * (problem.depth + problem.columns);
  double reading = static_cast<double>(bytes) / (4.4e6 * problem.share);
  // Short or unaligned copies, and shallow rings, leave memory idle.
  int64_t run = problem.record.getWords() * 4 * schedule.getTileRecords();
  double stages = schedule.getWeightStages();
  if (schedule.getFamily() == Family::Stream)
    reading *= 1 + 150.0 / static_cast<double>(run) +
               (run % 128 == 0 ? 0 : 0.015) + 0.4 / (stages * stages);
  // Neither overlaps the other perfectly.
  double loop = std::pow(std::pow(computing, 4) + std::pow(reading, 4), 0.25);
  // A block that divides K takes one tile, and the next starts with an empty
  // ring. Where two fit on an SM, it also lands on any, and upsets the later
  // kernels.
  if (schedule.getFamily() == Family::Stream && schedule.getParts() > 1 &&
      rounds > 1)
    loop = schedule.getOccupancy() > 1 ? 2 * loop : loop + 1.5 * (rounds - 1);
  // A block that has its SM to itself cannot start before its predecessor ends.
  double start =
      schedule.getFamily() == Family::Stream && schedule.getOccupancy() == 1
          ? 4.5
          : 1.5;
  if (schedule.getPrologue())
    start += 1e-3 * static_cast<double>(problem.front->instructions) /
             static_cast<double>(getPrologueTeam(schedule));
  // A kernel behind costs its launch, and the early start of the next.
  if (problem.backColumns && !schedule.getEpilogue())
    start += 2;
  return start + loop + handover +
         std::ceil(rounds) * getFinishTime(schedule, target);
}
