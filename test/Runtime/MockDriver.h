//===- MockDriver.h - A libcuda.so.1 that records its calls -----*- C++ -*-===//

#ifndef QUANT_OPT_TEST_RUNTIME_MOCKDRIVER_H
#define QUANT_OPT_TEST_RUNTIME_MOCKDRIVER_H

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

/// Two GPUs, whose memory is the host's and whose kernels do nothing. The first
/// byte of a cubin is its kernel's number of parameters; those of a real
/// cubin's kernel are not recorded.
namespace mock {

struct Launch {
  std::string kernel;
  std::array<uint32_t, 3> grid, block, cluster;
  uint32_t sharedBytes;
  bool overlaps;
  void *stream;
  void *context;
  /// The first 8 bytes of each. For a tensor map, its index in `State::maps`.
  std::vector<uint64_t> parameters;
};

struct TensorMap {
  int type;
  void *address;
  std::vector<uint64_t> sizes, strides;
  std::vector<uint32_t> box, steps;
  /// Interleave, swizzle, L2 promotion and fill.
  std::array<int, 4> modes;
};

struct State {
  int major = 9, minor = 0;
  int sharedBytes = 228 * 1024;
  bool capturing = false;
  /// While this is false, launches do not touch the heap.
  bool recording = true;
  int launchResult = 0;
  /// Memory runs out after this many more allocations, modules and streams.
  int64_t objectsLeft = INT64_MAX;
  size_t largestAllocation = SIZE_MAX;
  /// If set, this stands for the work of each recorded launch.
  std::function<void(const Launch &)> onLaunch;
  /// If set, the microseconds that a launch adds to its graph.
  std::function<float(const Launch &)> getTime;

  std::vector<Launch> launches;
  std::vector<TensorMap> maps;
  std::map<std::string, std::map<int, int>> kernelAttributes;
  std::vector<void *> synchronized;
  /// The memory that was last set to one byte.
  std::span<uint8_t> filled;
  /// Contexts, modules, streams and allocations not yet released.
  int liveObjects = 0;
};

[[gnu::visibility("default")]] State &getState();
[[gnu::visibility("default")]] void *getPrimaryContext(int device);
/// This thread's stack of contexts.
[[gnu::visibility("default")]] std::vector<void *> &getContexts();

} // namespace mock

#endif // QUANT_OPT_TEST_RUNTIME_MOCKDRIVER_H
