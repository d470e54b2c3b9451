//===- Driver.cpp - The CUDA driver, opened at run time -------------------===//

#include "quant-opt/Runtime/Driver.h"
#include "quant-opt/Runtime/Error.h"

#include <dlfcn.h>

namespace quant_opt::runtime::cuda {

static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56);

static const char *getAdvice(Result result) {
  constexpr Result kOutOfMemory = 2;
  constexpr Result kStubLibrary = 34;
  constexpr Result kNoDevice = 100;
  constexpr Result kInvalidImage = 200;
  switch (result) {
  case kOutOfMemory:
    return "; free some of the GPU's memory, and try again";
  case kStubLibrary:
    return "; take the toolkit's stubs folder out of LD_LIBRARY_PATH";
  case kNoDevice:
    return "; check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or run on the CPU";
  case kInvalidImage:
    return "; update the NVIDIA driver, or set QUANT_OPT_PTXAS to a ptxas that "
           "is no newer than the driver";
  default:
    return "";
  }
}

void fail(const char *symbol, Result result) {
  const char *reason = nullptr;
  Entry<Result, const char **>("cuGetErrorString").unchecked(result, &reason);
  throw Error(QuantOptErrorDevice, symbol,
              " failed: ", reason ? reason : "unknown error", " (", result, ")",
              getAdvice(result));
}

void *lookUp(const char *symbol) {
  static void *const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(QuantOptErrorDevice,
                "cannot open libcuda.so.1; install the NVIDIA driver, or run "
                "on the CPU");
  void *address = dlsym(library, symbol);
  if (!address)
    throw Error(QuantOptErrorDevice, "the NVIDIA driver lacks ", symbol,
                "; update it to one for CUDA 12 or later");
  return address;
}

const Driver &getDriver() {
  static const Driver driver = [] {
    Driver opened;
    opened.init(0);
    return opened;
  }();
  return driver;
}

} // namespace quant_opt::runtime::cuda
