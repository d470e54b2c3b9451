//===- Schedules.cpp - The default schedules ------------------------------===//

#include "quant-opt/Target/Schedules.h"

#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// Where the ranges of a dynamic row count end. The last stands for all above.
static constexpr int64_t kRowLimits[] = {
    1, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 4096};
static constexpr unsigned kTileRows[] = {32, 48, 64, 96, 128, 192, 256};

/// Up to here a layer is as short as the gaps around it. Blocks then take half
/// an SM, so that the next kernel can fill its ring in the other half.
static constexpr int64_t kMaxStreamRows = 16;
static constexpr unsigned kMaxWarps = 16;
/// A range keeps the kernel of the one above unless its own saves this share.
static constexpr double kWorthAKernel = 0.03;

namespace {
/// The fastest of the schedules that it is shown, by the cost model.
class Search {
public:
  Search(const Problem &problem, const TargetInfo &target)
      : problem(problem), target(target) {}

  /// Tries every arrangement of warps and blocks.
  void addAll(Family family, unsigned rows, Scaling scaling,
              unsigned occupancy);

  ScheduleAttr best;
  double bestTime = std::numeric_limits<double>::infinity();

private:
  void add(ScheduleAttr schedule);

  const Problem &problem;
  const TargetInfo &target;
};
} // namespace

void Search::add(ScheduleAttr schedule) {
  if (estimateRegisters(schedule, problem.record) >
      splitRegisters(schedule, target).consumers)
    return;
  schedule = fillStages(schedule, problem.record, problem.depth, target);
  if (!schedule)
    return;
  if (double time = estimateTime(problem, schedule, target); time < bestTime) {
    best = schedule;
    bestTime = time;
  }
}

void Search::addAll(Family family, unsigned rows, Scaling scaling,
                    unsigned occupancy) {
  unsigned unit = family == Family::Stream ? 1 : kWarpgroupWarps;
  unsigned band = problem.rows > rows ? 4 : 1;
  unsigned maxRecords =
      family == Family::Stream && (rows == 1 || occupancy == 1) ? 4 : 2;
  // Larger clusters do not spread evenly over SMs that have two places.
  unsigned maxSplit = occupancy > 1 ? 2 : 8;
  int64_t chunks = llvm::divideCeilSigned(problem.depth, RecordAttr::kDepth);
  for (unsigned split : {1, 2, 3, 4, 6, 8}) {
    if (split > (target.hasClusters ? maxSplit : 1))
      break;
    unsigned blocks = split <= 2 ? target.multiprocessors / split * split : 0;
    for (unsigned records = 1; records <= maxRecords; ++records)
      for (unsigned warpsN = unit; warpsN <= kMaxWarps; warpsN += unit)
        for (unsigned warpsK = 1;
             warpsN * warpsK <= kMaxWarps && int64_t{warpsK} * split <= chunks;
             ++warpsK)
          add(ScheduleAttr::get(problem.record.getContext(), family, rows,
                                records, warpsN, warpsK, split, scaling,
                                occupancy, blocks, band, 0, 0, false));
  }
}

/// `problem` has a static row count.
static ScheduleAttr choose(const Problem &problem, const TargetInfo &target) {
  Search search(problem, target);
  if (problem.rows <= kMaxStreamRows) {
    auto rows = static_cast<unsigned>(
        problem.rows <= 1 ? 1 : llvm::alignTo(problem.rows, 8));
    for (Scaling scaling : {Scaling::Sum, Scaling::Fragment})
      search.addAll(Family::Stream, rows, scaling,
                    target.hasDependentLaunch ? 2 : 1);
    return search.best;
  }
  for (unsigned rows : kTileRows) {
    search.addAll(target.hasWarpgroupMma ? Family::Tile : Family::Stream, rows,
                  Scaling::Fragment, /*occupancy=*/1);
    if (rows >= problem.rows)
      break;
  }
  return search.best;
}

SmallVector<RowRange> quant_opt::chooseSchedules(const Problem &problem,
                                                 const TargetInfo &target) {
  constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
  if (!ShapedType::isDynamic(problem.rows))
    return {{kNoLimit, choose(problem, target)}};

  SmallVector<RowRange> ranges;
  Problem bounded = problem;
  for (int64_t limit : llvm::reverse(kRowLimits)) {
    bounded.rows = limit;
    ScheduleAttr schedule = choose(bounded, target);
    if (ranges.empty())
      ranges.push_back({kNoLimit, schedule});
    else if (limit <= kMaxStreamRows ||
             estimateTime(bounded, schedule, target) <
                 (1 - kWorthAKernel) *
                     estimateTime(bounded, ranges.back().schedule, target))
      ranges.push_back({limit, schedule});
  }
  std::reverse(ranges.begin(), ranges.end());
  return ranges;
}
