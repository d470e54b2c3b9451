//===- RecordFormat.cpp - A tuning record as text -------------------------===//

#include "RecordFormat.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Shapes.h"

// Unlike LLVM's parser, this one does not recurse at each bracket.
#include <nlohmann/json.hpp>

using nlohmann::json;
using namespace quant_opt;

/// Goes up only if a field changes its meaning. Older versions must still open.
static constexpr int64_t kVersion = 1;

std::string quant_opt::formatRecord(const std::string &problem,
                                    const PlansByRows &plans) {
  json entries = json::array();
  for (const auto &[rows, plan] : plans)
    entries.push_back(
        {{"rows", rows},
         {"plan",
          {{"schedules", plan.schedules}, {"decode_once", plan.decodesOnce}}}});
  return json{{"version", kVersion}, {"problem", problem}, {"plans", entries}}
             .dump(2) +
         '\n';
}

/// 0 for anything else.
static int64_t getCount(const json &value) {
  return value.is_number_unsigned() ? value.get<int64_t>() : 0;
}

/// MLIR's parser, which does recurse, is given nothing else.
static bool isSchedule(llvm::StringRef text) {
  return text.starts_with("#quant_ext.schedule<") && text.size() <= 1024;
}

std::optional<PlansByRows> quant_opt::parseRecord(const std::string &problem,
                                                  std::string_view text,
                                                  const std::string &path) try {
  json record = json::parse(text);
  int64_t version = getCount(record.at("version"));
  if (version > kVersion)
    throw runtime::Error(QuantOptErrorSystem, "expected version ", kVersion,
                         " or earlier in '", path, "', got ", version);
  if (version < 1 || record.at("problem").get<std::string>() != problem)
    return std::nullopt;
  PlansByRows plans;
  for (const json &entry : record.at("plans").get_ref<json::array_t &>()) {
    int64_t rows = getCount(entry.at("rows"));
    ext::Plan plan;
    entry.at("plan").at("schedules").get_to(plan.schedules);
    entry.at("plan").at("decode_once").get_to(plan.decodesOnce);
    if (rows < 1 || rows > runtime::kMaxRows ||
        !std::ranges::all_of(plan.schedules, isSchedule))
      return std::nullopt;
    plans[rows] = plan;
  }
  return plans;
} catch (const json::exception &) {
  return std::nullopt;
}
