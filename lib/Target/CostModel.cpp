//===- CostModel.cpp - How long a schedule takes --------------------------===//

#include "quant-opt/Target/CostModel.h"

#include "quant-opt/Target/CodeField.h"
#include "quant-opt/Target/RecordLayout.h"
#include "quant-opt/Target/Resources.h"

#include <cmath>

using namespace quant_opt;
using namespace quant_opt::ext;

// The constants are fitted to timings on an H100. They only have to rank
// schedules.
static constexpr double kCyclesPerMicrosecond = 1800;

static double toReal(int64_t count) { return static_cast<double>(count); }

/// The time of things that overlap, but not perfectly.
static double overlap(double power, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, power);
  return std::pow(sum, 1 / power);
}

/// About how many instructions a warp needs to decode and scale one record.
static double countDecoding(const Problem &problem, ScheduleAttr schedule) {
  RecordAttr record = problem.record;
  if (record.getBits() == 16)
    return 8;
  if (problem.isNarrow()) {
    bool converts = problem.input.isInteger();
    double decoding = converts ? 40 : 76;
    return (record.getBits() == 8 ? 30 : decoding) +
           4.0 * schedule.getRowGroups() *
               (1 + converts + problem.hasInputScales);
  }
  bool isInteger = record.getCode().isInteger();
  bool isHalf = canMultiplyBare(mlir::cast<mlir::FloatType>(problem.input));
  double perRegister = 3.75;
  if (isInteger && record.getBits() == 8)
    perRegister = isHalf ? 1.5 : 3.5;
  else if (isInteger)
    perRegister = isHalf ? 1.25 : 1.75;
  else if (record.getBits() == 4)
    perRegister = isHalf ? 2.25 : 2.75;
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
    perGroup += hasFloatZeros ? 20 : 2 + 3 * isInteger;
  }
  return kRecordRegisters * perRegister + toReal(record.getGroups()) * perGroup;
}

namespace {
/// What a schedule makes of a problem.
struct Work {
  Work(const Problem &problem, ScheduleAttr schedule, const TargetInfo &target);

  /// The tiles for each block, on average and at most.
  double tiles;
  double rounds;
  double steps;
  /// Each quarter of an SM runs its own warps.
  double warps;
  double records;
  double rows;
  double decoding;
  /// What one step copies.
  double inputBytes;
  double weightBytes;
  /// What the whole problem moves, as if it had the card to itself.
  double bytes;
  /// Of one tile.
  double results;
  /// What a warp finishes, at most.
  double ownFragments;
  double mailboxBytes;
  bool overwritesRings;
};
} // namespace

Work::Work(const Problem &problem, ScheduleAttr schedule,
           const TargetInfo &target) {
  using llvm::divideCeilSigned;
  int64_t split = schedule.getSplit(), sharers = schedule.getSharers();
  // A cluster stays within one group of SMs. Most have 16, and some a pair more
  // or less.
  int64_t own = countMultiprocessors(problem, target);
  int64_t workers = split <= 2 ? own / split : 16 / split * 7 * own / 132;
  tiles = toReal(divideCeilSigned(problem.rows, int64_t{schedule.getRows()}) *
                 sharers *
                 divideCeilSigned(problem.columns,
                                  schedule.getTileColumns() * sharers)) /
          toReal(std::max<int64_t>(workers, 1));
  rounds = std::ceil(tiles);
  steps = toReal(schedule.getSteps(problem.depth));
  warps = std::ceil(schedule.getWarps() / 4.0);
  records = schedule.getRecords();
  rows = 8.0 * schedule.getRowGroups();
  decoding = countDecoding(problem, schedule);
  inputBytes = toReal(schedule.getStepDepth() * schedule.getRows() *
                      problem.getInputBytes());
  weightBytes = toReal(problem.record.getWords() * 4 * schedule.getWarpsK() *
                       schedule.getTileRecords());
  bytes = toReal(problem.getWeightBytes() +
                 problem.rows * (problem.depth * problem.getInputBytes() +
                                 2 * problem.columns)) /
          problem.share;
  results = toReal(schedule.getTileColumns()) * rows;
  ownFragments =
      std::ceil(records * schedule.getRowGroups() / schedule.getParts());
  mailboxBytes = toReal(getMailboxSlots(schedule) * kMailboxSlotBytes);
  overwritesRings = !hasRoomForMailbox(schedule, target);
}

/// The shortest step for which a ring of few stages hides `latency`.
static double getRingTime(const Work &work, ScheduleAttr schedule,
                          double latency) {
  double stages = schedule.getInputStages();
  return work.steps > stages && !schedule.getPrologue()
             ? latency / std::max(stages - 1, 1.0)
             : 0;
}

/// A kernel of warpgroups that has its SMs to itself.
static double estimateTiles(const Problem &problem, ScheduleAttr schedule,
                            const Work &work) {
  double multiplying = 1.96 * work.rows * toReal(problem.getInputBytes());
  double issuing = 2.2 * work.decoding + 34 / work.records;
  double cycles =
      work.records * (work.warps * overlap(3, {multiplying, issuing}) +
                      0.39 * issuing / work.warps) +
      (schedule.getMulticast() ? 88 : 0);
  // Lines of the input that do not exist are slow to fill.
  double missing =
      toReal(std::max<int64_t>(schedule.getRows() - problem.rows, 0) *
             schedule.getWarpsK() * problem.getInputBytes());
  double copying =
      (work.inputBytes + work.weightBytes) / 370e3 + 2.4e-3 * missing;
  double step = overlap(4, {cycles / kCyclesPerMicrosecond, copying,
                            getRingTime(work, schedule, 0.78)});

  // At its power limit, the card runs faster for the SMs that are idle.
  double rounds = schedule.getBalanced() ? work.tiles : work.rounds;
  if (problem.rows > 128)
    rounds -= 0.1 * (rounds - work.tiles);
  double fetched = work.tiles * work.steps *
                   (work.inputBytes / schedule.getSharers() + work.weightBytes);
  double loop = overlap(4, {rounds * work.steps * step, work.bytes / 3.48e6}) +
                1.6e-6 * fetched;

  double finish =
      7.1e-5 * work.results / schedule.getSplit() + 2.5e-5 * work.mailboxBytes +
      0.005 * (schedule.getParts() - 1) * work.ownFragments +
      (schedule.getSplit() > 1 ? 0.13 : 0) + (work.overwritesRings ? 0.69 : 0);
  // The next kernel starts early on the SMs that this one leaves free.
  double start = 1.25 + 0.5 * std::pow(std::min(work.tiles, 1.0), 4) +
                 1e-6 * (work.inputBytes + work.weightBytes);
  if (!schedule.getBalanced())
    return start + loop + work.rounds * finish;
  double handover =
      2.4 + 4.7e-5 * work.results * (1 + std::ceil(1 / work.tiles));
  return start + loop + std::max(work.tiles, 1.0) * finish + handover;
}

/// A kernel of few rows, or of warps that multiply alone.
static double estimateStream(const Problem &problem, ScheduleAttr schedule,
                             const Work &work) {
  // A warp's records share the input's fragments, and their sum.
  bool sumsInput = schedule.getScaling() == Scaling::Sum &&
                   problem.record.getCode().isInteger();
  double record = 29 + 0.94 * work.decoding +
                  work.rows * (2.2 + (sumsInput ? 4.3 : 0.3) / work.records);
  if (schedule.getFamily() == Family::Tile)
    record = 55 + 0.9 * work.decoding;
  double cycles = work.warps * (work.records * record + 68) *
                  (1 + 0.71 / (work.warps * work.warps));
  double step = overlap(4, {cycles / kCyclesPerMicrosecond,
                            (work.inputBytes + work.weightBytes) / 119e3,
                            getRingTime(work, schedule, 0.38)});

  // Shallow rings and unaligned copies leave memory idle.
  double stages = schedule.getWeightStages();
  bool isAligned =
      problem.record.getWords() * schedule.getTileRecords() % 32 == 0;
  double reading = work.bytes / 3.42e6 *
                   ((isAligned ? 1 : 1.03) +
                    (work.steps > stages ? 0.87 / (stages * stages) : 0));
  // Steps that reach past the end of K copy earlier weights again.
  double copied = work.steps *
                  toReal(schedule.getStepDepth() * schedule.getSplit()) /
                  toReal(problem.depth);
  double loop = overlap(
      4, {work.rounds * work.steps * step, reading * (0.74 + 0.26 * copied)});
  // A block that divides K takes one tile, and the next starts with an empty
  // ring. Where two fit on an SM, it also lands on any, and upsets the later
  // kernels.
  if (schedule.getParts() > 1 && work.rounds > 1)
    loop =
        schedule.getOccupancy() > 1 ? 2 * loop : loop + 1.5 * (work.rounds - 1);

  double finish = 6.4e-4 * toReal(schedule.getTileColumns()) *
                      std::min(work.rows, 16.0) / schedule.getSplit() +
                  1.3e-5 * work.mailboxBytes +
                  (schedule.getSplit() > 1 ? 0.06 : 0) +
                  (work.overwritesRings ? 0.9 : 0);
  // A block that has its SM to itself cannot start before its predecessor ends.
  double start = (schedule.getOccupancy() == 1 ? 4 : 1) +
                 7.4e-6 * (work.inputBytes + work.weightBytes) +
                 2e-6 * work.steps * work.inputBytes;
  if (schedule.getPrologue())
    start += 1e-3 * toReal(problem.front->instructions) /
             toReal(getPrologueTeam(schedule));
  return start + loop + work.rounds * finish + 0.25 * (work.rounds - 1);
}
unsigned quant_opt::countMultiprocessors(const Problem &problem,
                                         const TargetInfo &target) {
  return std::lround(problem.share * target.multiprocessors);
}

double quant_opt::estimateTime(const Problem &problem, ScheduleAttr schedule,
                               const TargetInfo &target) {
  Work work(problem, schedule, target);
  bool isTiles =
      schedule.getFamily() == Family::Tile && schedule.getOccupancy() == 1;
  // A kernel behind costs its launch, and the early start of the next.
  double behind = problem.backColumns && !schedule.getEpilogue() ? 2 : 0;
  return (isTiles ? estimateTiles : estimateStream)(problem, schedule, work) +
         behind;
}
