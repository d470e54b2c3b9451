//===- MockDriver.cpp - A libcuda.so.1 that records its calls -------------===//

// The numbers and offsets here are CUDA's, and on purpose do not come from the
// runtime's declarations.

#include "MockDriver.h"

#include <cstdlib>
#include <cstring>
#include <mutex>

namespace {

constexpr int kInvalidValue = 1, kOutOfMemory = 2, kInvalidContext = 201,
              kCaptureUnsupported = 900;

struct Kernel {
  size_t parameters;
  std::string name;
};

std::mutex mutex;
thread_local int captureMode = 0;
/// In microseconds. Only graphs advance the clock.
double now = 0, captured = 0;

template <typename T>
T readAt(const void *base, size_t offset) {
  T value;
  std::memcpy(static_cast<void *>(&value),
              static_cast<const char *>(base) + offset, sizeof(T));
  return value;
}

/// Allocation needs a context, and a relaxed thread if a capture is in
/// progress.
int track(int change) {
  if (mock::getContexts().empty())
    return kInvalidContext;
  if (mock::getState().capturing && captureMode != 2)
    return kCaptureUnsupported;
  mock::getState().liveObjects += change;
  return 0;
}

bool isOutOfMemory() { return mock::getState().objectsLeft-- <= 0; }

} // namespace

mock::State &mock::getState() {
  static State state;
  return state;
}

void *mock::getPrimaryContext(int device) {
  static std::array<char, 2> contexts;
  return &contexts.at(device);
}

std::vector<void *> &mock::getContexts() {
  thread_local std::vector<void *> contexts;
  return contexts;
}

using mock::getContexts;
using mock::getState;

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned) {
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? 100 : 0;
}
int cuGetErrorString(int result, const char **text) {
  *text = result == kOutOfMemory ? "out of memory" : "mock failure";
  return 0;
}
int cuDeviceGetCount(int *count) {
  *count = 2;
  return 0;
}
int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return 0;
}
int cuDeviceGetName(char *name, int size, int) {
  std::strncpy(name, "Mock GPU", size);
  return 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int) {
  std::map<int, int> values = {{16, 132},
                               {38, 1 << 20},
                               {75, getState().major},
                               {76, getState().minor},
                               {81, getState().sharedBytes}};
  *value = values.at(attribute);
  return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  *context = mock::getPrimaryContext(device);
  ++getState().liveObjects;
  return 0;
}
int cuDevicePrimaryCtxRelease_v2(int) {
  --getState().liveObjects;
  return 0;
}
int cuCtxGetCurrent(void **context) {
  *context = getContexts().empty() ? nullptr : getContexts().back();
  return 0;
}
int cuCtxPushCurrent_v2(void *context) {
  getContexts().push_back(context);
  return 0;
}
int cuCtxPopCurrent_v2(void **context) {
  *context = getContexts().back();
  getContexts().pop_back();
  return 0;
}

int cuCtxSynchronize() { return track(0); }

int cuModuleLoadData(Kernel **module, const uint8_t *cubin) {
  if (isOutOfMemory())
    return kOutOfMemory;
  *module = new Kernel{cubin[0] == 0x7f ? 0U : cubin[0], ""};
  return track(1);
}
int cuModuleUnload(Kernel *module) {
  delete module;
  return track(-1);
}
int cuModuleGetFunction(Kernel **function, Kernel *module, const char *name) {
  module->name = name;
  *function = module;
  return 0;
}
int cuFuncSetAttribute(Kernel *function, int attribute, int value) {
  getState().kernelAttributes[function->name][attribute] = value;
  return 0;
}

int cuLaunchKernelEx(const void *config, Kernel *function, void **parameters,
                     void **extra) {
  if (getContexts().empty() || extra)
    return kInvalidContext;
  if (!getState().recording || getState().launchResult != 0)
    return getState().launchResult;
  using Dims = std::array<uint32_t, 3>;
  mock::Launch launch{function->name,
                      readAt<Dims>(config, 0),
                      readAt<Dims>(config, 12),
                      {},
                      readAt<uint32_t>(config, 24),
                      false,
                      readAt<void *>(config, 32),
                      getContexts().back(),
                      {}};
  for (size_t i = 0; i < readAt<uint32_t>(config, 48); ++i) {
    const char *attribute = readAt<const char *>(config, 40) + 72 * i;
    if (readAt<int>(attribute, 0) == 4)
      launch.cluster = readAt<Dims>(attribute, 8);
    else if (readAt<int>(attribute, 0) == 6)
      launch.overlaps = readAt<int>(attribute, 8) == 1;
    else
      return kInvalidValue;
  }
  for (size_t i = 0; i < function->parameters; ++i)
    launch.parameters.push_back(readAt<uint64_t>(parameters[i], 0));
  std::scoped_lock lock(mutex);
  getState().launches.push_back(launch);
  if (getState().onLaunch)
    getState().onLaunch(launch);
  if (getState().getTime)
    captured += getState().getTime(launch);
  return 0;
}

int cuTensorMapEncodeTiled(uint64_t *map, int type, uint32_t rank,
                           void *address, const uint64_t *sizes,
                           const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, int interleave, int swizzle,
                           int promotion, int fill) {
  if (reinterpret_cast<uintptr_t>(map) % 64 != 0 || !address ||
      sizes[rank - 1] == 0)
    return kInvalidValue;
  if (!getState().recording)
    return 0;
  std::scoped_lock lock(mutex);
  *map = getState().maps.size();
  getState().maps.push_back({type,
                             address,
                             {sizes, sizes + rank},
                             {strides, strides + rank - 1},
                             {box, box + rank},
                             {steps, steps + rank},
                             {interleave, swizzle, promotion, fill}});
  return 0;
}

int cuMemAlloc_v2(void **memory, size_t bytes) {
  if (isOutOfMemory() || bytes > getState().largestAllocation)
    return kOutOfMemory;
  return bytes == 0 || posix_memalign(memory, 256, bytes) != 0 ? kInvalidValue
                                                               : track(1);
}
int cuMemFree_v2(void *memory) {
  std::free(memory);
  return track(-1);
}
int cuMemcpyHtoDAsync_v2(void *target, const void *source, size_t bytes,
                         void *) {
  std::memcpy(target, source, bytes);
  return 0;
}
int cuMemcpyDtoH_v2(void *target, const void *source, size_t bytes) {
  std::memcpy(target, source, bytes);
  return 0;
}
int cuMemcpyDtoDAsync_v2(void *target, const void *source, size_t bytes,
                         void *) {
  return cuMemcpyDtoH_v2(target, source, bytes);
}
int cuMemsetD8Async(uint8_t *target, uint8_t value, size_t bytes, void *) {
  std::memset(target, value, bytes);
  getState().filled = {target, bytes};
  return 0;
}

int cuStreamCreate(void **stream, unsigned) {
  if (isOutOfMemory())
    return kOutOfMemory;
  *stream = &mutex;
  return track(1);
}
int cuStreamDestroy_v2(void *) { return track(-1); }
int cuStreamSynchronize(void *stream) {
  getState().synchronized.push_back(stream);
  return track(0);
}
int cuStreamIsCapturing(void *, int *status) {
  *status = getState().capturing ? 1 : 0;
  return 0;
}
int cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return 0;
}

// A graph is its duration, and an event its time.
int cuStreamBeginCapture_v2(void *, int) {
  captured = 0;
  return 0;
}
int cuStreamEndCapture(void *, double **graph) {
  *graph = new double(captured);
  return track(1);
}
int cuGraphInstantiateWithFlags(double **replay, const double *graph,
                                unsigned long long) {
  *replay = new double(*graph);
  return track(1);
}
int cuGraphLaunch(const double *replay, void *) {
  now += *replay;
  return 0;
}
int cuGraphDestroy(const double *graph) {
  delete graph;
  --getState().liveObjects;
  return 0;
}
int cuGraphExecDestroy(const double *replay) { return cuGraphDestroy(replay); }
int cuEventCreate(double **event, unsigned) {
  *event = new double(0);
  return track(1);
}
int cuEventRecord(double *event, void *) {
  *event = now;
  return 0;
}
int cuEventElapsedTime(float *milliseconds, const double *start,
                       const double *stop) {
  *milliseconds = static_cast<float>((*stop - *start) / 1000);
  return 0;
}
int cuEventDestroy_v2(const double *event) { return cuGraphDestroy(event); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
