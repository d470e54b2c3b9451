//===- Records.cpp - Tuned plans on disk ----------------------------------===//

#include "quant-opt/Program/Records.h"
#include "RecordFormat.h"
#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace fs = std::filesystem;
using namespace quant_opt;

static std::string getName(const std::string &problem) {
  return llvm::utohexstr(llvm::xxh3_64bits(problem), /*LowerCase=*/true,
                         /*Width=*/16) +
         ".json";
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

bool Records::isEmpty() const {
  std::error_code ignored;
  return !fs::exists(folder, ignored);
}

/// Throws if the record must not be replaced: it is another user's, or of a
/// later version.
static PlansByRows readRecord(const runtime::PrivateFolder &files,
                              const std::string &problem) {
  std::optional<std::string> text = files.read(getName(problem));
  if (!text)
    return {};
  fs::path path = files.getPath() / getName(problem);
  std::optional<PlansByRows> plans = parseRecord(problem, *text, path);
  if (!plans)
    runtime::warn("ignoring the damaged tuning record '", path.string(), "'");
  return plans.value_or(PlansByRows());
}

ext::Plans Records::read(const std::vector<std::string> &problems) const {
  ext::Plans plans;
  for (const std::string &problem : problems) {
    try {
      if (PlansByRows own = readRecord(runtime::PrivateFolder(folder), problem);
          !own.empty())
        plans[problem] = own;
    } catch (const runtime::Error &error) {
      runtime::warn("ignoring a tuning record: ", error.what());
    }
  }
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
  try {
    runtime::PrivateFolder files(folder);
    files.lock();
    for (auto [problem, own] : plans) {
      own.merge(readRecord(files, problem));
      files.write(getName(problem), {formatRecord(problem, own)},
                  /*isDurable=*/true);
    }
  } catch (const runtime::Error &error) {
    throw runtime::Error(QuantOptErrorSystem,
                         "cannot write tuning records: ", error.what(),
                         "; set QUANT_OPT_CACHE_DIR to another folder");
  }
}

void Records::clear() {
  if (fs::path all = runtime::getCacheFolder("tuning"); !all.empty())
    fs::remove_all(all);
}
