//===- Plans.cpp - Default schedules, with tuned ones over them -----------===//

#include "Ranges.h"
#include "mlir/AsmParser/AsmParser.h"

#include <set>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// On a module: {"problem" = [{rows = 8, schedules = [...], decode_once}, ...]}
static constexpr StringLiteral kPlansAttr = "quant_ext.plans";
static constexpr StringLiteral kOnlyRowsAttr = "quant_ext.only_rows";
static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

std::string ext::formatProblem(ArrayRef<Problem> launch) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::interleave(
      launch, os,
      [&](const Problem &problem) {
        os << problem.depth << 'x' << problem.columns << ' ' << problem.record;
        if (problem.input)
          os << ' ' << problem.input;
        if (problem.hasInputScales)
          os << " scaled";
        if (problem.isDiagonal)
          os << " diagonal";
        if (problem.front)
          os << " front " << problem.front->instructions << ' '
             << problem.front->scratchBytes;
        if (problem.backColumns)
          os << " back " << *problem.backColumns;
      },
      " + ");
  return text;
}

std::optional<Problem> ext::getDecoded(Problem problem) {
  if (!problem.input || problem.input.getIntOrFloatBitWidth() != 16 ||
      problem.record.getBits() == 16)
    return std::nullopt;
  problem.record = RecordAttr::getDense(problem.input);
  return problem;
}

void ext::setPlans(ModuleOp module, const Plans &plans) {
  Builder b(module);
  // A schedule of another release may not parse.
  ScopedDiagnosticHandler ignore(b.getContext(), [](Diagnostic &) {});
  NamedAttrList problems;
  for (const auto &[problem, byRows] : plans) {
    SmallVector<Attribute> entries;
    for (const auto &[rows, plan] : byRows) {
      auto schedules = llvm::map_to_vector(plan.schedules, [&](StringRef text) {
        return parseAttribute(text, b.getContext());
      });
      NamedAttrList entry;
      entry.set("rows", b.getI64IntegerAttr(rows));
      if (!llvm::is_contained(schedules, nullptr))
        entry.set("schedules", b.getArrayAttr(schedules));
      if (plan.decodesOnce)
        entry.set("decode_once", b.getUnitAttr());
      entries.push_back(entry.getDictionary(b.getContext()));
    }
    problems.set(problem, b.getArrayAttr(entries));
  }
  if (!problems.empty())
    module->setAttr(kPlansAttr, problems.getDictionary(b.getContext()));
}

void ext::setOnlyRows(ModuleOp module, int64_t rows) {
  module->setAttr(kOnlyRowsAttr, Builder(module).getI64IntegerAttr(rows));
}

/// Each ends where it was chosen. Those without schedules keep the default.
static SmallVector<PlannedRange> readPlans(ModuleOp module, StringRef problem) {
  auto problems = module->getAttrOfType<DictionaryAttr>(kPlansAttr);
  auto entries = problems ? problems.getAs<ArrayAttr>(problem) : nullptr;
  SmallVector<PlannedRange> plans;
  for (Attribute item : entries ? entries.getValue() : ArrayRef<Attribute>()) {
    auto entry = dyn_cast<DictionaryAttr>(item);
    auto rows = entry ? entry.getAs<IntegerAttr>("rows") : nullptr;
    int64_t count = rows ? rows.getValue().trySExtValue().value_or(0) : 0;
    if (count <= (plans.empty() ? 0 : plans.back().maxRows))
      continue;
    plans.push_back({{count, {}}, entry.contains("decode_once")});
    if (auto schedules = entry.getAs<ArrayAttr>("schedules");
        schedules && llvm::all_of(schedules, llvm::IsaPred<ScheduleAttr>))
      llvm::append_range(plans.back().schedules,
                         schedules.getAsRange<ScheduleAttr>());
  }
  return plans;
}

/// The one of `plans` that serves `rows`, or null.
static const PlannedRange *findPlan(ArrayRef<PlannedRange> plans,
                                    int64_t rows) {
  const PlannedRange *plan = findRange(plans, rows);
  if (plan == plans.end())
    return !plans.empty() && plans.back().maxRows >= getRowLimits().back()
               ? &plans.back()
               : nullptr;
  return llvm::lower_bound(getRowLimits(), rows) ==
                 llvm::lower_bound(getRowLimits(), plan->maxRows)
             ? plan
             : nullptr;
}

SmallVector<PlannedRange>
ext::chooseRanges(ModuleOp module, StringRef problem, ArrayRef<Problem> launch,
                  const TargetInfo &target,
                  function_ref<bool(const PlannedRange &)> applies) {
  SmallVector<PlannedRange> plans = readPlans(module, problem);
  for (PlannedRange &plan : plans)
    if (!applies(plan))
      plan.schedules.clear();
  // The search is slow, and a tuner's candidate does without it.
  SmallVector<RowRange> searched;
  auto getDefaults = [&]() -> ArrayRef<RowRange> {
    if (searched.empty())
      searched = chooseSchedules(launch, target);
    return searched;
  };

  // Between two of these, neither the plan nor the default changes.
  std::set<int64_t> ends;
  if (!ShapedType::isDynamic(launch.front().rows)) {
    ends = {launch.front().rows};
  } else if (auto only = module->getAttrOfType<IntegerAttr>(kOnlyRowsAttr)) {
    ends = {only.getValue().trySExtValue().value_or(0)};
  } else {
    ends.insert(getRowLimits().begin(), getRowLimits().end());
    for (const RowRange &range : getDefaults())
      ends.insert(range.maxRows);
    for (const RowRange &range : plans)
      ends.insert(range.maxRows);
  }

  SmallVector<PlannedRange> ranges;
  auto [fewest, most] = launch.front().rowBounds;
  for (int64_t end : ends) {
    end = std::max(fewest, std::min(end, most));
    const PlannedRange *plan = findPlan(plans, end);
    PlannedRange range = plan && !plan->schedules.empty()
                             ? *plan
                             : PlannedRange{*findRange(getDefaults(), end)};
    range.maxRows = end;
    if (!ranges.empty() && ranges.back().schedules == range.schedules &&
        ranges.back().decodesOnce == range.decodesOnce)
      ranges.pop_back();
    ranges.push_back(range);
  }
  ranges.back().maxRows = kNoLimit;
  return ranges;
}
