//===- Driver.h - The CUDA driver, opened at run time -----------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_DRIVER_H
#define QUANT_OPT_RUNTIME_DRIVER_H

#include <array>
#include <cstddef>
#include <cstdint>

/// The part of the driver's ABI that we use, so that no build needs a toolkit.
namespace quant_opt::runtime::cuda {

using Result = int;
/// A context, module, function, stream, event or graph.
using Handle = void *;
using Address = uint64_t;

inline constexpr int kDeviceMultiprocessors = 16;
inline constexpr int kDeviceL2Bytes = 38;
inline constexpr int kDeviceMajor = 75;
inline constexpr int kDeviceMinor = 76;
inline constexpr int kDeviceSharedBytesPerMultiprocessor = 81;
inline constexpr int kFunctionMaxDynamicSharedBytes = 8;
inline constexpr int kFunctionSharedCarveout = 9;
inline constexpr int kFunctionNonPortableCluster = 14;
inline constexpr int kLaunchClusterDimension = 4;
inline constexpr int kLaunchProgrammaticSerialization = 6;
inline constexpr int kMapUInt8 = 0;
inline constexpr int kMapUInt16 = 1;
inline constexpr int kMapUInt32 = 2;
inline constexpr int kMapUInt64 = 4;
inline constexpr int kMapInterleaveNone = 0;
inline constexpr int kMapSwizzleNone = 0;
inline constexpr int kMapSwizzle128 = 3;
inline constexpr int kMapPromote128 = 2;
inline constexpr int kMapFillZero = 0;
inline constexpr int kStreamNonBlocking = 1;
inline constexpr int kCaptureStatusNone = 0;
inline constexpr int kCaptureModeRelaxed = 2;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<uint32_t, 16> value;
};

struct LaunchConfig {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  uint32_t attributeCount;
};

struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> opaque;
};

/// Throws an Error that names `symbol` and the driver's reason.
[[noreturn]] void fail(const char *symbol, Result result);

/// Throws an Error if the driver is missing or lacks `symbol`.
void *lookUp(const char *symbol);

/// A function of the driver.
template <typename... Parameters>
class Entry {
public:
  explicit Entry(const char *symbol)
      : symbol(symbol),
        address(reinterpret_cast<Result (*)(Parameters...)>(lookUp(symbol))) {}

  /// Throws an Error on failure.
  void operator()(Parameters... arguments) const {
    if (Result result = address(arguments...); result != 0)
      fail(symbol, result);
  }

  Result unchecked(Parameters... arguments) const noexcept {
    return address(arguments...);
  }

private:
  const char *symbol;
  Result (*address)(Parameters...);
};

/// Every symbol here exists from CUDA 12.0 on.
struct Driver {
  Entry<unsigned> init{"cuInit"};
  Entry<int *> deviceGetCount{"cuDeviceGetCount"};
  Entry<int *, int> deviceGet{"cuDeviceGet"};
  Entry<char *, int, int> deviceGetName{"cuDeviceGetName"};
  Entry<int *, int, int> deviceGetAttribute{"cuDeviceGetAttribute"};
  Entry<Handle *, int> primaryCtxRetain{"cuDevicePrimaryCtxRetain"};
  Entry<int> primaryCtxRelease{"cuDevicePrimaryCtxRelease_v2"};
  Entry<Handle *> ctxGetCurrent{"cuCtxGetCurrent"};
  Entry<Handle> ctxPushCurrent{"cuCtxPushCurrent_v2"};
  Entry<Handle *> ctxPopCurrent{"cuCtxPopCurrent_v2"};
  Entry<> ctxSynchronize{"cuCtxSynchronize"};

  Entry<Handle *, const void *> moduleLoadData{"cuModuleLoadData"};
  Entry<Handle> moduleUnload{"cuModuleUnload"};
  Entry<Handle *, Handle, const char *> moduleGetFunction{
      "cuModuleGetFunction"};
  Entry<Handle, int, int> funcSetAttribute{"cuFuncSetAttribute"};
  Entry<const LaunchConfig *, Handle, void **, void **> launchKernel{
      "cuLaunchKernelEx"};
  Entry<EncodedMap *, int, uint32_t, void *, const uint64_t *, const uint64_t *,
        const uint32_t *, const uint32_t *, int, int, int, int>
      tensorMapEncodeTiled{"cuTensorMapEncodeTiled"};

  Entry<Address *, size_t> memAlloc{"cuMemAlloc_v2"};
  Entry<Address> memFree{"cuMemFree_v2"};
  Entry<Address, const void *, size_t, Handle> memcpyToDevice{
      "cuMemcpyHtoDAsync_v2"};
  Entry<void *, Address, size_t> memcpyToHost{"cuMemcpyDtoH_v2"};
  Entry<Address, Address, size_t, Handle> memcpyOnDevice{
      "cuMemcpyDtoDAsync_v2"};
  Entry<Address, uint8_t, size_t, Handle> memsetBytes{"cuMemsetD8Async"};

  Entry<Handle *, unsigned> streamCreate{"cuStreamCreate"};
  Entry<Handle> streamDestroy{"cuStreamDestroy_v2"};
  Entry<Handle> streamSynchronize{"cuStreamSynchronize"};
  Entry<Handle, int *> streamIsCapturing{"cuStreamIsCapturing"};
  Entry<int *> exchangeCaptureMode{"cuThreadExchangeStreamCaptureMode"};

  Entry<Handle, int> streamBeginCapture{"cuStreamBeginCapture_v2"};
  Entry<Handle, Handle *> streamEndCapture{"cuStreamEndCapture"};
  Entry<Handle *, Handle, unsigned long long> graphInstantiate{
      "cuGraphInstantiateWithFlags"};
  Entry<Handle, Handle> graphLaunch{"cuGraphLaunch"};
  Entry<Handle> graphDestroy{"cuGraphDestroy"};
  Entry<Handle> graphExecDestroy{"cuGraphExecDestroy"};
  Entry<Handle *, unsigned> eventCreate{"cuEventCreate"};
  Entry<Handle, Handle> eventRecord{"cuEventRecord"};
  Entry<float *, Handle, Handle> eventElapsedTime{"cuEventElapsedTime"};
  Entry<Handle> eventDestroy{"cuEventDestroy_v2"};
};

/// Opens and initializes the driver on first use. Throws an Error that says
/// what to do if there is no driver or no GPU.
const Driver &getDriver();

} // namespace quant_opt::runtime::cuda

#endif // QUANT_OPT_RUNTIME_DRIVER_H
