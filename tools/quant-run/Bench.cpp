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

double measureOnGpu(const Device &gpu, const std::deque<Workload> &copies,
                    Trace *trace) {
  // Enough calls in a graph to hide the cost of starting it.
  constexpr size_t kMinCalls = 32;
  Resource stream = gpu.createStream();
  Replay replay(gpu, stream.get(), llvm::alignTo(kMinCalls, copies.size()),
                [&](size_t call) {
                  copies[call % copies.size()].launch(stream.get(), trace);
                });
  return sampleMedian([&] { return replay.measure(); });
}

} // namespace

double measureMedianTime(const Executable &executable, const Device *gpu,
                         std::span<const HostTensor> inputs, Trace *trace) {
  std::deque<Workload> copies;
  const Workload &first = copies.emplace_back(executable, gpu, inputs);
  if (!gpu)
    return measureOnCpu(first);

  while (copies.size() < countColdCopies(*gpu, first.getFootprint()))
    copies.emplace_back(executable, gpu, inputs);
  return measureOnGpu(*gpu, copies, trace);
}

} // namespace quant_opt::run
