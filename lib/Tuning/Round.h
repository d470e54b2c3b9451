//===- Round.h - The trials at one row count --------------------*- C++ -*-===//

#ifndef QUANT_OPT_TUNING_ROUND_H
#define QUANT_OPT_TUNING_ROUND_H

#include "Candidates.h"
#include "quant-opt/Runtime/Executable.h"
#include "llvm/Support/JSON.h"

#include <future>

namespace quant_opt::tuning {

/// For each launch, which of its plans runs. 0 is the default.
using Choice = std::vector<size_t>;

struct Trial {
  Choice choice;
  std::shared_future<runtime::Module> module = {};
  /// Null, with a reason, if the trial is rejected.
  std::shared_ptr<runtime::Executable> code = nullptr;
  std::string rejection = {};
  double time = 0;
};

/// All that happens at one row count.
struct Round {
  Candidates::Base base;
  /// In each, one launch leaves its default.
  std::vector<Trial> trials;
  /// The default's time beside those of the trials.
  double screenedTime = 0;

  /// A launch that keeps its default has an empty plan.
  ext::Plans getPlans(const Choice &choice) const;
};

struct Outcome {
  Choice choice;
  double defaultTime;
  double tunedTime;
};

/// The round's entry in the tuner's report.
llvm::json::Value describe(const Round &round, const Outcome &outcome);

} // namespace quant_opt::tuning

#endif // QUANT_OPT_TUNING_ROUND_H
