//===- Tuner.cpp - Plans chosen by measurement ----------------------------===//

#include "quant-opt/Tuning/Tuner.h"

#include "Candidates.h"
#include "Compare.h"
#include "Rig.h"
#include "Round.h"
#include "quant-opt/Program/ChooseTarget.h"
#include "quant-opt/Program/Records.h"
#include "quant-opt/Run/Random.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Target/Schedules.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ThreadPool.h"

#include <cmath>
#include <set>

namespace json = llvm::json;
using namespace quant_opt::runtime;

namespace quant_opt::tuning {
namespace {

constexpr size_t kScreeningRounds = 3, kConfirmingRounds = 9;
/// The best trials that are measured again, beside the best of each launch
/// together.
constexpr size_t kFinalists = 2;

class Tuner {
public:
  Tuner(const Program &program, const Device &gpu,
        const QuantOptTuning &options, std::vector<int64_t> rowCounts)
      : program(program), gpu(gpu), options(options),
        rowCounts(std::move(rowCounts)),
        target(chooseTarget(gpu, options.target ? options.target : "")),
        candidates(program, target, this->rowCounts.front()),
        preparer(load(candidates.getPreparer())) {}

  json::Array run();

private:
  std::shared_ptr<Executable> load(const Module &module) const {
    return loadOnGpu(module, program.getFunctionName(), gpu);
  }
  void fitRowCounts();
  bool makeInputs(std::span<const run::Meaning> meanings, double gain);
  void setUp();
  void start(Round &round, int64_t rows);
  void admit(Trial &trial, const Round &round);
  void measure(const std::vector<Trial *> &trials, int64_t rows, size_t rounds);
  std::vector<Trial> pickFinalists(const Round &round, double defaultTime);
  Outcome decide(Round &round);
  void report(const Round &round, const Outcome &outcome, size_t done) const;

  const Program &program;
  const Device &gpu;
  const QuantOptTuning &options;
  std::vector<int64_t> rowCounts;
  GpuOptions target;
  Candidates candidates;
  std::shared_ptr<Executable> preparer;

  std::vector<run::HostTensor> inputs;
  std::unique_ptr<Rig> rig;
  Results expected, actual;

  std::atomic<bool> isStopped = false;
  llvm::DefaultThreadPool pool;
};

} // namespace

/// A function without dynamic rows has just one round.
void Tuner::fitRowCounts() {
  const std::vector<TensorType> &types = preparer->getFunction().arguments;
  if (llvm::any_of(types, isDynamic))
    return;
  if (options.rowCount != 0)
    throw Error(QuantOptErrorArgument,
                "expected no row counts to tune for, since the rows of @",
                program.getFunctionName(), " are static");
  std::vector<ext::Alternatives> launches =
      candidates.compileDefault(1, 0).launches;
  rowCounts = {launches.empty() ? 1 : launches.front().rows};
}

/// Returns whether any input depends on `gain`.
bool Tuner::makeInputs(std::span<const run::Meaning> meanings, double gain) {
  const std::vector<TensorType> &types = preparer->getFunction().arguments;
  std::vector<QuantOptTensor> given;
  if (const QuantOptTensor *items = options.arguments.items)
    given.assign(items, items + options.arguments.count);
  given.resize(std::max(given.size(), types.size()));
  preparer->checkGiven({given.data(), given.size()});
  bool hasGain = false;
  inputs.clear();
  for (auto [index, type, tensor] : llvm::enumerate(types, given)) {
    if (tensor.data && !isDynamic(type)) {
      std::vector<uint8_t> &bytes = inputs.emplace_back(type).bytes;
      std::memcpy(bytes.data(), tensor.data, bytes.size());
      continue;
    }
    inputs.push_back(run::makeRandom(withRows(type, rowCounts.back()),
                                     meanings[index], index, gain));
    hasGain |= meanings[index].isGain &&
               run::getSemantics(meanings[index].floats.value_or(type.element));
  }
  return hasGain;
}

/// Results that overflow or vanish would hide a wrong plan, so random weights
/// are scaled until the default's do neither.
void Tuner::setUp() {
  constexpr double kLargest = 256, kStep = 4;
  constexpr int kAttempts = 8;
  std::vector<run::Meaning> meanings = run::findMeanings(program);
  double gain = 1;
  for (int attempt = 1;; ++attempt) {
    rig.reset();
    bool hasGain = makeInputs(meanings, gain);
    rig = std::make_unique<Rig>(*preparer, gpu, inputs);
    rig->evaluate(*preparer, rowCounts.front(), expected);
    double magnitude = getMagnitude(expected);
    if (!hasGain || attempt == kAttempts ||
        (1 / kLargest <= magnitude && magnitude <= kLargest))
      return;
    gain *= magnitude < 1 ? kStep : 1 / kStep;
  }
}

/// Compiles the default, and queues the trials.
void Tuner::start(Round &round, int64_t rows) {
  if (isStopped)
    return;
  round.base = candidates.compileDefault(rows, options.candidates);
  for (auto [i, launch] : llvm::enumerate(round.base.launches)) {
    for (size_t number = 1; number < launch.plans.size(); ++number) {
      Choice choice(round.base.launches.size());
      choice[i] = number;
      round.trials.push_back({choice, pool.async([this, &round, choice] {
                                return isStopped ? Module()
                                                 : candidates.compile(
                                                       round.base,
                                                       round.getPlans(choice));
                              })});
    }
  }
}

void Tuner::admit(Trial &trial, const Round &round) {
  try {
    std::shared_ptr<Executable> code = load(trial.module.get());
    rig->evaluate(*code, round.base.rows, actual);
    if (agree(actual, expected, candidates.getTolerance()))
      trial.code = code;
    else
      trial.rejection = "wrong result";
  } catch (const Error &error) {
    // A launch that is refused harms nothing, but a fault ends all work here.
    try {
      gpu.synchronize();
    } catch (const Error &) {
      throw Error(QuantOptErrorDevice, error.what(), ", with these plans:\n",
                  Records::format(round.getPlans(trial.choice)));
    }
    trial.rejection = error.what();
  }
}

void Tuner::measure(const std::vector<Trial *> &trials, int64_t rows,
                    size_t rounds) {
  std::vector<const Executable *> codes;
  codes.reserve(trials.size());
  for (const Trial *trial : trials)
    codes.push_back(trial->code.get());
  for (auto [trial, time] :
       llvm::zip(trials, rig->measure(codes, rows, rounds)))
    trial->time = time;
}

std::vector<Trial> Tuner::pickFinalists(const Round &round,
                                        double defaultTime) {
  // The launches earn the margin together. Far less than its share is noise.
  size_t launches = round.base.launches.size();
  double bar = defaultTime *
               (1 - options.margin / 2 /
                        static_cast<double>(std::max<size_t>(launches, 1)));
  std::vector<Trial> finalists;
  llvm::copy_if(
      round.trials, std::back_inserter(finalists),
      [&](const Trial &trial) { return trial.code && trial.time < bar; });
  std::ranges::sort(finalists, {}, &Trial::time);
  Choice together(launches);
  for (const Trial &trial : finalists)
    for (auto [best, number] : llvm::zip(together, trial.choice))
      best = best != 0 ? best : number;
  finalists.resize(std::min(finalists.size(), kFinalists));
  if (finalists.empty() || finalists.front().choice == together)
    return finalists;

  Trial all = {together, std::async(std::launch::deferred, [&] {
                 return candidates.compile(round.base,
                                           round.getPlans(together));
               })};
  admit(all, round);
  if (all.code)
    finalists.push_back(all);
  return finalists;
}

Outcome Tuner::decide(Round &round) {
  int64_t rows = round.base.rows;
  Trial standard = {
      Choice(round.base.launches.size()), {}, load(round.base.module)};
  rig->evaluate(*standard.code, rows, expected);
  if (double magnitude = getMagnitude(expected);
      std::isnan(magnitude) || magnitude == 0)
    throw Error(
        QuantOptErrorArgument,
        "expected results that can tell a wrong plan from a right one, got ",
        magnitude == 0 ? "only zeros" : "some that are not finite",
        "; give the tuner the function's real weights");

  std::vector<Trial *> running = {&standard};
  for (Trial &trial : round.trials) {
    admit(trial, round);
    if (trial.code)
      running.push_back(&trial);
  }
  measure(running, rows, kScreeningRounds);
  round.screenedTime = standard.time;

  // The best of many looks better than it is, so only fresh times count.
  std::vector<Trial> finalists = pickFinalists(round, standard.time);
  running.resize(1);
  llvm::append_range(running, llvm::make_pointer_range(finalists));
  measure(running, rows, kConfirmingRounds);
  const Trial *best = *std::ranges::min_element(running, {}, &Trial::time);
  if (best->time >= standard.time * (1 - options.margin))
    best = &standard;
  return {best->choice, standard.time, best->time};
}

void Tuner::report(const Round &round, const Outcome &outcome,
                   size_t done) const {
  std::string line = llvm::formatv(
      "[{0}/{1}] @{2}, {3} rows: default {4:F2} us, tuned {5:F2} us ({6} "
      "candidates, {7} rejected)",
      done, rowCounts.size(), program.getFunctionName(), round.base.rows,
      outcome.defaultTime, outcome.tunedTime, round.trials.size(),
      llvm::count_if(round.trials,
                     [](const Trial &trial) { return !trial.code; }));
  if (options.progress && !options.progress(line.c_str(), options.context))
    throw Error(QuantOptErrorSystem, "tuning was stopped");
}

json::Array Tuner::run() {
  fitRowCounts();
  std::vector<Round> rounds(rowCounts.size());
  llvm::scope_exit stop([&] {
    isStopped = true;
    pool.wait();
  });
  std::vector<std::shared_future<void>> started;
  started.reserve(rounds.size());
  for (size_t i = 0; i < rounds.size(); ++i)
    started.push_back(pool.async([&, i] { start(rounds[i], rowCounts[i]); }));
  setUp();

  Records records(gpu, target);
  json::Array ranges;
  for (auto [round, ready] : llvm::zip(rounds, started)) {
    ready.get();
    Outcome outcome = decide(round);
    records.add(round.getPlans(outcome.choice));
    ranges.push_back(describe(round, outcome));
    report(round, outcome, ranges.size());
    round = {};
  }
  return ranges;
}

} // namespace quant_opt::tuning

std::string quant_opt::tune(const Program &program, const Device &device,
                            const QuantOptTuning &options) {
  if (device.isCapturing(options.stream))
    throw Error(QuantOptErrorArgument,
                "cannot tune while a CUDA graph is being captured; tune first");
  if (std::isnan(options.margin) || options.margin < 0 || options.margin >= 1)
    throw Error(QuantOptErrorArgument,
                "expected a margin from 0 to below 1, got ", options.margin);
  constexpr size_t kMaxCandidates = 1024;
  if (options.candidates > kMaxCandidates)
    throw Error(QuantOptErrorArgument, "expected at most ", kMaxCandidates,
                " candidates, got ", options.candidates);
  std::set<int64_t> rows(getRowLimits().begin(), getRowLimits().end());
  if (options.rows && options.rowCount != 0)
    rows = {options.rows, options.rows + options.rowCount};
  for (int64_t count : rows)
    if (count < 1 || count > kMaxRows)
      throw Error(QuantOptErrorArgument, "expected 1 to ", kMaxRows,
                  " rows to tune for, got ", count);
  return llvm::formatv("{0}",
                       json::Value(tuning::Tuner(program, device, options,
                                                 {rows.begin(), rows.end()})
                                       .run()));
}
