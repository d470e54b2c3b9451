//===- Schedules.cpp - The search for schedules ---------------------------===//

#include "quant-opt/Target/Schedules.h"

#include "quant-opt/Target/CostModel.h"
#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// Where the ranges of a dynamic row count end. The last stands for all above.
static constexpr int64_t kRowLimits[] = {1,    8,    16,   32,   48,  64,  96,
                                         128,  192,  256,  320,  384, 512, 768,
                                         1024, 1536, 2048, 3072, 4096};
static constexpr unsigned kTileRows[] = {32, 48, 64, 96, 128, 160, 192, 256};

static constexpr unsigned kMaxWarps = 16;
/// Every block repeats a prologue, so it must be about as quick as a launch.
/// For more than one row, it never is.
static constexpr int64_t kMaxPrologueInstructions = 1 << 20;

/// A schedule that spills is chosen only if nothing else comes close.
static constexpr double kSpillPenalty = 3;
/// A range keeps the kernel of the one above unless its own saves this share.
static constexpr double kWorthAKernel = 0.03;

static double estimateTime(ArrayRef<Problem> problems,
                           ArrayRef<ScheduleAttr> schedules,
                           const TargetInfo &target) {
  double time = 0;
  for (auto [problem, schedule] : llvm::zip(problems, schedules))
    time = std::max(time, estimateTime(problem, schedule, target));
  return time;
}

namespace {

/// Ranks the schedules that it is shown by the cost model.
class Search {
public:
  Search(ArrayRef<Problem> problems, const TargetInfo &target)
      : problems(problems), target(target) {}

  /// Tries every arrangement of warps and blocks.
  void addAll(Family family, unsigned rows, Scaling scaling, unsigned occupancy,
              bool prologue = false);

  bool isEmpty() const { return found.empty(); }
  /// The fastest first. A schedule falls back for each faster one of its kind.
  SmallVector<SmallVector<ScheduleAttr>> takeBest(size_t count);

private:
  void add(function_ref<ScheduleAttr(const Problem &)> make);

  ArrayRef<Problem> problems;
  const TargetInfo &target;
  std::vector<std::pair<double, SmallVector<ScheduleAttr>>> found;
};

} // namespace

/// Whether `schedule` asks as much of a warp as one that failed, with no more
/// registers.
static bool isLike(ScheduleAttr schedule, ScheduleAttr failed,
                   const TargetInfo &target) {
  return schedule.getFamily() == failed.getFamily() &&
         schedule.getRows() == failed.getRows() &&
         schedule.getScaling() == failed.getScaling() &&
         schedule.getRecords() >= failed.getRecords() &&
         splitRegisters(schedule, target).consumers <=
             splitRegisters(failed, target).consumers;
}

void Search::add(function_ref<ScheduleAttr(const Problem &)> make) {
  SmallVector<ScheduleAttr> schedules;
  for (const Problem &problem : problems) {
    ScheduleAttr schedule = make(problem);
    if (!suits(schedule, problem) ||
        estimateRegisters(schedule, problem.record) >
            splitRegisters(schedule, target).consumers)
      return;
    schedules.push_back(fillStages(schedule, problem, target));
    if (!schedules.back())
      return;
  }
  double time = estimateTime(problems, schedules, target);
  if (llvm::any_of(problems.front().avoided, [&](ScheduleAttr failed) {
        return isLike(schedules.front(), failed, target);
      }))
    time *= kSpillPenalty;
  found.emplace_back(time, schedules);
}

SmallVector<SmallVector<ScheduleAttr>> Search::takeBest(size_t count) {
  constexpr double kRepeatPenalty = 1.04;
  auto getKind = [](ScheduleAttr schedule) {
    return std::tuple(schedule.getFamily(), schedule.getRows(),
                      schedule.getScaling(), schedule.getOccupancy(),
                      schedule.getSplit(), schedule.getMulticast(),
                      schedule.getBalanced());
  };
  SmallVector<SmallVector<ScheduleAttr>> best;
  while (best.size() < count && !found.empty()) {
    auto next = llvm::min_element(found, llvm::less_first());
    best.push_back(next->second);
    found.erase(next);
    for (auto &[time, schedules] : found)
      if (getKind(schedules.front()) == getKind(best.back().front()))
        time *= kRepeatPenalty;
  }
  return best;
}

/// As many row tiles as keep their input in L2 while the weights pass by once.
static unsigned chooseBand(const Problem &problem, unsigned rows) {
  constexpr int64_t kCachedBytes = 16 << 20;
  if (problem.rows <= rows)
    return 1;
  return std::clamp<int64_t>(
      kCachedBytes / (rows * problem.depth * problem.getInputBytes()), 4, 32);
}

void Search::addAll(Family family, unsigned rows, Scaling scaling,
                    unsigned occupancy, bool prologue) {
  unsigned unit = family == Family::Stream ? 1 : kWarpgroupWarps;
  unsigned band = chooseBand(problems.front(), rows);
  unsigned maxRecords =
      family == Family::Stream && (rows == 1 || rows > kMaxStreamRows) ? 4 : 2;
  // Larger clusters do not spread evenly over SMs that have two places.
  unsigned maxSplit = occupancy > 1 ? 2 : 8;
  int64_t chunks = std::numeric_limits<int64_t>::max();
  for (const Problem &problem : problems)
    chunks = std::min(chunks, countBlocks(problem.depth, RecordAttr::kDepth));

  for (unsigned split : {1, 2, 3, 4, 6, 8}) {
    if (split > (target.hasClusters ? maxSplit : 1))
      break;
    for (unsigned records = 1; records <= maxRecords; ++records)
      for (unsigned warpsN = unit; warpsN <= kMaxWarps; warpsN += unit)
        for (unsigned warpsK = 1;
             warpsN * warpsK <= kMaxWarps && int64_t{warpsK} * split <= chunks;
             ++warpsK) {
          auto addKind = [&](bool epilogue, bool multicast, bool balanced) {
            add([&](const Problem &problem) {
              unsigned size = multicast ? 2 : split;
              unsigned blocks =
                  split <= 2
                      ? countMultiprocessors(problem, target) / size * size
                      : 0;
              return ScheduleAttr::get(
                  problem.record.getContext(), family, rows, records, warpsN,
                  warpsK, split, scaling, occupancy, blocks, band, 0, 0,
                  prologue && problem.front, epilogue, multicast, balanced);
            });
          };
          if (family == Family::Stream && problems.front().backColumns)
            addKind(true, false, false);
          addKind(false, false, false);
          if (family != Family::Tile || split > 1 || occupancy > 1 ||
              problems.front().isDiagonal)
            continue;
          if (target.hasTensorMaps)
            addKind(false, true, false);
          for (bool multicast : {false, true})
            if (warpsK == 1 && (!multicast || target.hasTensorMaps))
              addKind(false, multicast, true);
        }
  }
}

/// The problems have a static row count.
static Search explore(ArrayRef<Problem> problems, const TargetInfo &target) {
  Search search(problems, target);
  int64_t count = problems.front().rows;
  if (bool isNarrow = problems.front().isNarrow();
      isNarrow || count > kMaxStreamRows) {
    for (unsigned rows : kTileRows) {
      search.addAll(target.hasWarpgroupMma ? Family::Tile : Family::Stream,
                    rows, isNarrow ? Scaling::Sum : Scaling::Fragment,
                    /*occupancy=*/1);

      if (rows >= count)
        break;
    }
    return search;
  }

  auto rows = static_cast<unsigned>(count <= 1 ? 1 : llvm::alignTo(count, 8));
  bool isLight = llvm::all_of(problems, [&](const Problem &problem) {
    return !problem.front || (rows == 1 && problem.front->instructions <=
                                               kMaxPrologueInstructions);
  });
  if (!isLight || !problems.front().front)
    if (target.hasWarpgroupMma && target.hasDependentLaunch &&
        rows == kMaxStreamRows)
      search.addAll(Family::Tile, rows, Scaling::Fragment, /*occupancy=*/2);
  for (bool prologue : {isLight, false}) {
    for (unsigned occupancy = target.hasDependentLaunch ? 2 : 1; occupancy > 0;
         --occupancy)
      for (Scaling scaling : {Scaling::Sum, Scaling::Fragment})
        search.addAll(Family::Stream, rows, scaling, occupancy, prologue);
    if (!search.isEmpty())
      break;
  }
  return search;
}

static SmallVector<ScheduleAttr> choose(ArrayRef<Problem> problems,
                                        const TargetInfo &target) {
  return explore(problems, target).takeBest(1).front();
}

/// Deals the SMs in pairs, by the size of the weights.
static void shareOut(MutableArrayRef<Problem> problems,
                     const TargetInfo &target) {
  SmallVector<int64_t> pairs(problems.size(), 1);
  auto numbers = llvm::to_vector(llvm::seq(problems.size()));
  auto getLoad = [&](size_t i) {
    return static_cast<double>(problems[i].getWeightBytes()) /
           static_cast<double>(pairs[i]);
  };
  for (size_t dealt = problems.size(); dealt < target.multiprocessors / 2;
       ++dealt)
    ++pairs[*llvm::max_element(
        numbers, [&](size_t i, size_t j) { return getLoad(i) < getLoad(j); })];
  for (auto [problem, own] : llvm::zip(problems, pairs))
    problem.share = problems.size() == 1 ? 1
                                         : 2.0 * static_cast<double>(own) /
                                               target.multiprocessors;
}

SmallVector<RowRange> quant_opt::chooseSchedules(ArrayRef<Problem> launch,
                                                 const TargetInfo &target) {
  constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
  SmallVector<Problem> problems(launch);
  Problem &first = problems.front();
  if (!first.input) {
    auto panels = ScheduleAttr::get(first.record.getContext(), Family::Panel,
                                    RecordAttr::kPanelLines, 2, 4, 1, 1,
                                    Scaling::Fragment, 1, 0, /*band=*/4, 0, 0,
                                    false, false, false, false);
    return {{kNoLimit, {fillStages(panels, first, target)}}};
  }
  shareOut(problems, target);
  if (!ShapedType::isDynamic(first.rows))
    return {{kNoLimit, choose(problems, target)}};

  SmallVector<RowRange> ranges;
  for (int64_t limit : llvm::reverse(kRowLimits)) {
    if (limit < first.rowBounds.first ||
        limit > std::max(first.rowBounds.second, kMaxStreamRows))
      continue;
    for (Problem &problem : problems)
      problem.rows = limit;
    SmallVector<ScheduleAttr> schedules = choose(problems, target);
    if (ranges.empty())
      ranges.push_back({kNoLimit, schedules});
    else if (limit <= kMaxStreamRows ||
             ::estimateTime(problems, schedules, target) <
                 (1 - kWorthAKernel) *
                     ::estimateTime(problems, ranges.back().schedules, target))
      ranges.push_back({limit, schedules});
  }
  std::reverse(ranges.begin(), ranges.end());
  return ranges;
}

ArrayRef<int64_t> quant_opt::getRowLimits() { return kRowLimits; }

SmallVector<SmallVector<ScheduleAttr>>
quant_opt::listSchedules(ArrayRef<Problem> launch, const TargetInfo &target,
                         size_t count) {
  if (!launch.front().input)
    return {chooseSchedules(launch, target).front().schedules};
  SmallVector<Problem> problems(launch);
  shareOut(problems, target);
  return explore(problems, target).takeBest(count);
}
