//===- Bench.cpp - The time of one call -----------------------------------===//

#include "Bench.h"
#include "quant-opt/Run/Replay.h"

#include "llvm/Support/MathExtras.h"

#include <chrono>
#include <deque>

using namespace quant_opt::runtime;

namespace quant_opt::run {
namespace {

/// Warms up, then samples for half a second and at least three times.
template <typename Sample>
double sampleMedian(Sample sample) {
  constexpr size_t kMinSamples = 3, kMaxSamples = 1001;
  auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  sample();
  std::vector<double> samples;
  while (samples.size() < kMinSamples ||
         (samples.size() < kMaxSamples &&
          std::chrono::steady_clock::now() < deadline))
    samples.push_back(sample());
  return getMedian(samples);
}

double measureOnCpu(const Workload &workload) {
  return sampleMedian([&] {
    auto start = std::chrono::steady_clock::now();
    workload.launch(nullptr);
    return std::chrono::duration<double, std::micro>(
               std::chrono::steady_clock::now() - start)
        .count();
  });
}

/// Copies of a call that take turns, in a graph long enough to hide the cost of
/// starting it.
struct Turns {
  Turns(const Executable &executable, const Device &gpu,
        std::span<const HostTensor> inputs)
      : stream(gpu.createStream()) {
    constexpr size_t kMinCalls = 32;
    do
      copies.emplace_back(executable, &gpu, inputs);
    while (copies.size() < countColdCopies(gpu, copies.front().getFootprint()));
    calls = llvm::alignTo(kMinCalls, copies.size());
  }

  const Workload &operator[](size_t call) const {
    return copies[call % copies.size()];
  }

  Resource stream;
  std::deque<Workload> copies;
  size_t calls;
};

} // namespace

double measureMedianTime(const Executable &executable, const Device *gpu,
                         std::span<const HostTensor> inputs) {
  if (!gpu)
    return measureOnCpu(Workload(executable, nullptr, inputs));
  Turns turns(executable, *gpu, inputs);
  Replay replay(*gpu, turns.stream.get(), turns.calls,
                [&](size_t call) { turns[call].launch(turns.stream.get()); });
  return sampleMedian([&] { return replay.measure(); });
}

void traceCalls(const Executable &executable, const Executable &traced,
                const Device &gpu, std::span<const HostTensor> inputs,
                Trace &trace) {
  constexpr size_t kTracedCalls = 8, kReplays = 10;
  Turns turns(executable, gpu, inputs);
  Replay replay(gpu, turns.stream.get(), turns.calls, [&](size_t number) {
    QuantOptCall call = turns[number].getCall();
    call.stream = turns.stream.get();
    (number + kTracedCalls < turns.calls ? executable : traced)
        .launch(QuantOptRun, call, &trace);
  });
  for (size_t i = 0; i < kReplays; ++i)
    replay.measure();
}

} // namespace quant_opt::run
