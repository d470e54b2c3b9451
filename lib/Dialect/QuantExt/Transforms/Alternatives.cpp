//===- Alternatives.cpp - Other ways to run a launch ----------------------===//

#include "Launch.h"
#include "Ranges.h"
#include "llvm/Support/ScopedPrinter.h"

#include <set>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// The open problems of the launches that run on each call.
static SmallVector<SmallVector<Problem>> describeCalled(ModuleOp module) {
  SmallVector<SmallVector<Problem>> launches;
  for (auto function : module.getOps<func::FuncOp>()) {
    // Of a function's parts, only its twin for few rows does.
    bool isTwin = llvm::any_of(module.getOps(), [&](Operation &other) {
      return other.getAttr(QuantExtDialect::kFewRowsAttr) ==
             FlatSymbolRefAttr::get(function);
    });
    if (isPartOfAnother(function) && !isTwin)
      continue;
    for (ArrayRef<FusedMatmulOp> matmuls : findLaunches(function))
      if (SmallVector<Problem> problems = Launch(matmuls).describeOpen();
          !problems.empty())
        launches.push_back(problems);
  }
  return launches;
}

std::vector<std::string> ext::listProblems(ModuleOp module) {
  std::set<std::string> problems;
  for (ArrayRef<Problem> launch : describeCalled(module))
    problems.insert(formatProblem(launch));
  return {problems.begin(), problems.end()};
}

static Plan spell(ArrayRef<ScheduleAttr> schedules, bool decodesOnce) {
  Plan plan = {{}, decodesOnce};
  for (ScheduleAttr schedule : schedules)
    plan.schedules.push_back(llvm::to_string(schedule));
  return plan;
}

static std::vector<Plan> listPlansOf(SmallVector<Problem> launch,
                                     const TargetInfo &target, int64_t rows,
                                     size_t count) {
  // With fewer rows no weight is decoded twice, so to do it once saves nothing.
  constexpr int64_t kMinRowsToDecodeOnce = 128;
  // The dense matmul gets one candidate in this many, rounded up.
  constexpr size_t kDenseShare = 6;

  std::vector<Plan> plans = {spell(
      findRange(chooseSchedules(launch, target), rows)->schedules, false)};
  SmallVector<Problem> decoded;
  for (Problem &problem : launch) {
    problem.rows = rows;
    if (std::optional<Problem> dense = getDecoded(problem))
      decoded.push_back(*dense);
  }
  SmallVector<SmallVector<ScheduleAttr>> dense;
  if (decoded.size() == launch.size() && rows >= kMinRowsToDecodeOnce &&
      count > 1)
    dense =
        listSchedules(decoded, target, llvm::divideCeil(count, kDenseShare));
  for (ArrayRef<ScheduleAttr> schedules :
       listSchedules(launch, target, count + 1))
    if (Plan plan = spell(schedules, false);
        plan != plans.front() && plans.size() + dense.size() <= count)
      plans.push_back(plan);
  for (ArrayRef<ScheduleAttr> schedules : dense)
    plans.push_back(spell(schedules, true));
  return plans;
}

std::vector<Alternatives> ext::listPlans(ModuleOp module,
                                         const TargetInfo &target, int64_t rows,
                                         size_t count) {
  std::vector<Alternatives> all;
  std::set<std::pair<std::string, int64_t>> seen;
  for (const SmallVector<Problem> &launch : describeCalled(module)) {
    int64_t own =
        ShapedType::isDynamic(launch.front().rows) ? rows : launch.front().rows;
    std::string problem = formatProblem(launch);
    auto [fewest, most] = launch.front().rowBounds;
    if (own > 0 && fewest <= rows && rows <= most &&
        seen.emplace(problem, own).second)
      all.push_back({problem, own, listPlansOf(launch, target, own, count)});
  }
  return all;
}
