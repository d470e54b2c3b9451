//===- Round.cpp - The trials at one row count ----------------------------===//

#include "Round.h"

namespace json = llvm::json;
using namespace quant_opt;
using namespace quant_opt::tuning;

ext::Plans Round::getPlans(const Choice &choice) const {
  ext::Plans plans;
  for (auto [launch, number] : llvm::zip(base.launches, choice))
    plans[launch.problem][launch.rows] =
        number == 0 ? ext::Plan() : launch.plans[number];
  return plans;
}

static json::Value describePlan(const ext::Plan &plan) {
  return json::Object{{"schedules", plan.schedules},
                      {"decode_once", plan.decodesOnce}};
}

json::Value tuning::describe(const Round &round, const Outcome &outcome) {
  json::Array launches;
  for (auto [i, launch] : llvm::enumerate(round.base.launches)) {
    auto describeTrial = [&](size_t number, double time,
                             const std::string &rejection) {
      return json::Object{
          {"plan", describePlan(launch.plans[number])},
          {"us", rejection.empty() ? json::Value(time) : nullptr},
          {"rejection", rejection.empty() ? json::Value(nullptr)
                                          : json::fixUTF8(rejection)}};
    };
    json::Array trials;
    trials.push_back(describeTrial(0, round.screenedTime, ""));
    for (const Trial &trial : round.trials)
      if (trial.choice[i] != 0)
        trials.push_back(
            describeTrial(trial.choice[i], trial.time, trial.rejection));
    launches.push_back(
        json::Object{{"problem", launch.problem},
                     {"plan", describePlan(launch.plans[outcome.choice[i]])},
                     {"trials", std::move(trials)}});
  }
  return json::Object{{"rows", round.base.rows},
                      {"default_us", outcome.defaultTime},
                      {"tuned_us", outcome.tunedTime},
                      {"launches", std::move(launches)}};
}
