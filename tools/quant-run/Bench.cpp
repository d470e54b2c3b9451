//===- Bench.cpp - The time of one call -----------------------------------===//

#include "Bench.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <chrono>
#include <deque>

using namespace quant_opt::runtime;

namespace quant_opt::run {
namespace {

/// Warms up, then samples for half a second and at least three times.
template <typename Sample>
double getMedian(Sample sample) {
  constexpr size_t kMinSamples = 3, kMaxSamples = 1001;
  auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  sample();
  std::vector<double> samples;
  while (samples.size() < kMinSamples ||
         (samples.size() < kMaxSamples &&
          std::chrono::steady_clock::now() < deadline))
    samples.push_back(sample());
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

double measureOnCpu(const Workload &workload) {
  return getMedian([&] {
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
  size_t calls = llvm::alignTo(kMinCalls, copies.size());

  const cuda::Driver &driver = cuda::getDriver();
  Device::Scope scope(gpu);
  Resource stream = gpu.createStream();
  cuda::Handle graph = nullptr, replay = nullptr, start = nullptr,
               stop = nullptr;
  driver.streamBeginCapture(stream.get(), cuda::kCaptureModeRelaxed);
  for (size_t i = 0; i < calls; ++i)
    copies[i % copies.size()].launch(stream.get(), trace);
  driver.streamEndCapture(stream.get(), &graph);
  driver.graphInstantiate(&replay, graph, 0);
  driver.eventCreate(&start, 0);
  driver.eventCreate(&stop, 0);
  llvm::scope_exit cleanUp([&] {
    driver.eventDestroy.unchecked(start);
    driver.eventDestroy.unchecked(stop);
    driver.graphExecDestroy.unchecked(replay);
    driver.graphDestroy.unchecked(graph);
  });

  return getMedian([&] {
    // The first replay keeps the GPU busy while the host submits the timed one.
    driver.graphLaunch(replay, stream.get());
    driver.eventRecord(start, stream.get());
    driver.graphLaunch(replay, stream.get());
    driver.eventRecord(stop, stream.get());
    driver.streamSynchronize(stream.get());
    float milliseconds = 0;
    driver.eventElapsedTime(&milliseconds, start, stop);
    return 1000.0 * milliseconds / static_cast<double>(calls);
  });
}

} // namespace

double measureMedianTime(const Executable &executable, const Device *gpu,
                         std::span<const HostTensor> inputs, Trace *trace) {
  std::deque<Workload> copies;
  const Workload &first = copies.emplace_back(executable, gpu, inputs);
  if (!gpu)
    return measureOnCpu(first);

  constexpr size_t kMinCopies = 2, kMaxCopies = 1024, kTimesL2 = 4;
  size_t wanted = kTimesL2 * gpu->getAttribute(cuda::kDeviceL2Bytes);
  while (copies.size() < kMinCopies ||
         (copies.size() < kMaxCopies &&
          copies.size() * first.getFootprint() < wanted))
    copies.emplace_back(executable, gpu, inputs);
  return measureOnGpu(*gpu, copies, trace);
}

} // namespace quant_opt::run
