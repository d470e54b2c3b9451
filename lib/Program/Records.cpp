//===- Records.cpp - Tuned plans on disk ----------------------------------===//

#include "quant-opt/Program/Records.h"
#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace fs = std::filesystem;
namespace json = llvm::json;
using namespace quant_opt;

using PlansByRows = ext::Plans::mapped_type;

/// Goes up only if a field changes its meaning. Older versions must still open.
static constexpr int64_t kVersion = 1;

json::Value ext::toJSON(const Plan &plan) {
  return json::Object{{"schedules", plan.schedules},
                      {"decode_once", plan.decodesOnce}};
}

static std::string formatRecord(const std::string &problem,
                                const PlansByRows &plans) {
  json::Array entries;
  for (const auto &[rows, plan] : plans)
    entries.push_back(json::Object{{"rows", rows}, {"plan", plan}});
  return llvm::formatv(
      "{0:2}\n", json::Value(json::Object{{"version", kVersion},
                                          {"problem", problem},
                                          {"plans", std::move(entries)}}));
}

static PlansByRows parseRecord(const std::string &problem,
                               const std::string &text) {
  std::optional<json::Value> parsed =
      llvm::expectedToOptional(json::parse(text));
  const json::Object *record = parsed ? parsed->getAsObject() : nullptr;
  if (!record || record->getInteger("version") != kVersion ||
      record->getString("problem") != problem || !record->getArray("plans"))
    return {};
  PlansByRows plans;
  for (const json::Value &entry : *record->getArray("plans")) {
    json::Path::Root root;
    int64_t rows = 0;
    json::Value fields = nullptr;
    if (const json::Object *object = entry.getAsObject();
        object && object->get("plan")) {
      rows = object->getInteger("rows").value_or(0);
      fields = *object->get("plan");
    }
    ext::Plan plan;
    if (json::ObjectMapper mapper(fields, root);
        rows > 0 && mapper && mapper.map("schedules", plan.schedules) &&
        mapper.map("decode_once", plan.decodesOnce))
      plans[rows] = plan;
  }
  return plans;
}

Records::Records(const runtime::Device &device, const GpuOptions &options)
    : folder(runtime::getCacheFolder("tuning")) {
  std::string name = device.getName();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  if (!folder.empty())
    folder /= llvm::formatv("{0}-{1}SMs-{2}", name, options.multiprocessors,
                            options.chip)
                  .str();
}

fs::path Records::getPath(const std::string &problem) const {
  return folder / (llvm::utohexstr(llvm::xxh3_64bits(problem),
                                   /*LowerCase=*/true, /*Width=*/16) +
                   ".json");
}

bool Records::isEmpty() const {
  std::error_code ignored;
  return !fs::exists(folder, ignored);
}

ext::Plans Records::read(const std::vector<std::string> &problems) const {
  ext::Plans plans;
  for (const std::string &problem : problems)
    if (PlansByRows own =
            parseRecord(problem, runtime::readPrivateFile(getPath(problem)));
        !own.empty())
      plans[problem] = own;
  return plans;
}

std::string Records::format(const ext::Plans &plans) {
  std::string text;
  for (const auto &[problem, own] : plans)
    text += formatRecord(problem, own);
  return text;
}

void Records::add(const ext::Plans &plans) const {
  if (folder.empty())
    throw runtime::Error(
        QuantOptErrorSystem,
        "no folder for tuning records; set QUANT_OPT_CACHE_DIR");
  for (auto [problem, own] : plans) {
    own.merge(read({problem})[problem]);
    if (!runtime::writePrivateFile(getPath(problem),
                                   formatRecord(problem, own)))
      throw runtime::Error(QuantOptErrorSystem,
                           "cannot write tuning records to ", folder,
                           "; set QUANT_OPT_CACHE_DIR to another folder");
  }
}

void Records::clear() {
  if (fs::path all = runtime::getCacheFolder("tuning"); !all.empty())
    fs::remove_all(all);
}
