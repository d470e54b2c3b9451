//===- Replay.cpp - Calls timed in a CUDA graph ---------------------------===//

#include "quant-opt/Run/Replay.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace quant_opt::runtime;

namespace quant_opt::run {

size_t countColdCopies(const Device &gpu, size_t bytes) {
  constexpr size_t kMinCopies = 2, kMaxCopies = 1024, kTimesL2 = 4;
  size_t wanted = kTimesL2 * gpu.getAttribute(cuda::kDeviceL2Bytes);
  return std::clamp(llvm::divideCeil(wanted, std::max<size_t>(bytes, 1)),
                    kMinCopies, kMaxCopies);
}

double getMedian(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

static Resource own(cuda::Handle object,
                    const cuda::Entry<cuda::Handle> &destroy) {
  return {object, [&destroy](cuda::Handle object) {
            if (object)
              destroy.unchecked(object);
          }};
}

Replay::Replay(const Device &gpu, void *stream, size_t calls,
               const std::function<void(size_t)> &launch)
    : gpu(gpu), stream(stream), calls(calls) {
  const cuda::Driver &driver = cuda::getDriver();
  Device::Scope scope(gpu);
  cuda::Handle handle = nullptr;
  driver.streamBeginCapture(stream, cuda::kCaptureModeRelaxed);
  try {
    for (size_t i = 0; i < calls; ++i)
      launch(i);
  } catch (...) {
    driver.streamEndCapture.unchecked(stream, &handle);
    own(handle, driver.graphDestroy);
    throw;
  }
  driver.streamEndCapture(stream, &handle);
  Resource captured = own(handle, driver.graphDestroy);
  driver.graphInstantiate(&handle, captured.get(), 0);
  graph = own(handle, driver.graphExecDestroy);
  for (Resource *event : {&start, &stop}) {
    driver.eventCreate(&handle, 0);
    *event = own(handle, driver.eventDestroy);
  }
}

double Replay::measure() const {
  const cuda::Driver &driver = cuda::getDriver();
  Device::Scope scope(gpu);
  // The first replay keeps the GPU busy while the host submits the timed one.
  driver.graphLaunch(graph.get(), stream);
  driver.eventRecord(start.get(), stream);
  driver.graphLaunch(graph.get(), stream);
  driver.eventRecord(stop.get(), stream);
  driver.streamSynchronize(stream);
  float milliseconds = 0;
  driver.eventElapsedTime(&milliseconds, start.get(), stop.get());
  return 1000.0 * milliseconds / static_cast<double>(calls);
}

} // namespace quant_opt::run
