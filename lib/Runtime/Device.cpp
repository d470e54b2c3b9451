//===- Device.cpp - A GPU and what lives on it ----------------------------===//

#include "quant-opt/Runtime/Device.h"
#include "quant-opt/Runtime/Error.h"

#include <algorithm>

namespace quant_opt::runtime {
namespace {

/// For a scope, permits this thread the calls that would otherwise invalidate
/// a capture in progress, such as allocation.
class OutsideCapture {
public:
  explicit OutsideCapture(const cuda::Driver &driver) : driver(driver) {
    driver.exchangeCaptureMode.unchecked(&mode);
  }
  OutsideCapture(const OutsideCapture &) = delete;
  OutsideCapture &operator=(const OutsideCapture &) = delete;
  ~OutsideCapture() { driver.exchangeCaptureMode.unchecked(&mode); }

private:
  const cuda::Driver &driver;
  int mode = cuda::kCaptureModeRelaxed;
};

std::string getBaseChip(int major, int minor) {
  return "sm_" + std::to_string(major) + std::to_string(minor);
}

} // namespace

Device::Device(int ordinal) : driver(cuda::getDriver()) {
  int count = 0;
  driver.deviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count)
    throw Error(QuantOptErrorDevice, "expected a GPU number below ", count,
                ", got ", ordinal, "; check CUDA_VISIBLE_DEVICES");
  driver.deviceGet(&handle, ordinal);
  cuda::Handle primary = nullptr;
  driver.primaryCtxRetain(&primary, handle);
  context.reset(primary, [&driver = driver, handle = handle](void *) {
    driver.primaryCtxRelease.unchecked(handle);
  });
}

int Device::getAttribute(int attribute) const {
  int value = 0;
  driver.deviceGetAttribute(&value, attribute, handle);
  return value;
}

std::string Device::getName() const {
  std::array<char, 256> name{};
  driver.deviceGetName(name.data(), name.size() - 1, handle);
  return name.data();
}

int Device::getCapability() const {
  return 10 * getAttribute(cuda::kDeviceMajor) +
         getAttribute(cuda::kDeviceMinor);
}

std::string Device::getChip() const {
  int major = getAttribute(cuda::kDeviceMajor);
  return getBaseChip(major, getAttribute(cuda::kDeviceMinor)) +
         (major >= 9 ? "a" : "");
}

bool Device::supports(const std::string &target) const {
  // Code without the `a` suffix also runs on later minor versions.
  for (int minor = getAttribute(cuda::kDeviceMinor); minor >= 0; --minor)
    if (target == getBaseChip(getAttribute(cuda::kDeviceMajor), minor))
      return true;
  return target == getChip();
}

template <typename Create, typename Destroy>
Resource Device::own(Create create, Destroy destroy) const {
  Scope scope(*this);
  OutsideCapture outside(driver);
  // When the process ends, the driver may shut down first. The push then fails,
  // and there is nothing left to destroy.
  return {create(),
          [&driver = driver, context = context, destroy](void *object) {
            cuda::Handle popped = context.get();
            if (driver.ctxPushCurrent.unchecked(popped) != 0)
              return;
            OutsideCapture outside(driver);
            destroy(driver, object);
            driver.ctxPopCurrent.unchecked(&popped);
          }};
}

Resource Device::allocate(size_t bytes) const {
  return own(
      [&] {
        cuda::Address address = 0;
        driver.memAlloc(&address, std::max<size_t>(bytes, 1));
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return reinterpret_cast<void *>(address);
      },
      [](const cuda::Driver &driver, void *memory) {
        driver.memFree.unchecked(reinterpret_cast<cuda::Address>(memory));
      });
}

Resource Device::upload(std::span<const uint8_t> bytes) const {
  Scope scope(*this);
  OutsideCapture outside(driver);
  Resource memory = allocate(bytes.size());
  Resource stream = createStream();
  driver.memcpyToDevice(reinterpret_cast<cuda::Address>(memory.get()),
                        bytes.data(), bytes.size(), stream.get());
  driver.streamSynchronize(stream.get());
  return memory;
}

void Device::download(const void *memory, std::span<uint8_t> bytes) const {
  Scope scope(*this);
  driver.memcpyToHost(bytes.data(), reinterpret_cast<cuda::Address>(memory),
                      bytes.size());
}

void Device::copy(const void *from, void *to, size_t bytes,
                  void *stream) const {
  Scope scope(*this);
  driver.memcpyOnDevice(reinterpret_cast<cuda::Address>(to),
                        reinterpret_cast<cuda::Address>(from), bytes, stream);
}

void Device::fill(void *memory, size_t bytes, uint8_t value,
                  void *stream) const {
  Scope scope(*this);
  if (bytes != 0)
    driver.memsetBytes(reinterpret_cast<cuda::Address>(memory), value, bytes,
                       stream);
}

void Device::synchronize() const {
  Scope scope(*this);
  driver.ctxSynchronize();
}

bool Device::isCapturing(void *stream) const {
  Scope scope(*this);
  int status = cuda::kCaptureStatusNone;
  driver.streamIsCapturing(stream, &status);
  return status != cuda::kCaptureStatusNone;
}

Resource Device::loadModule(std::span<const uint8_t> cubin) const {
  return own(
      [&] {
        cuda::Handle module = nullptr;
        driver.moduleLoadData(&module, cubin.data());
        return module;
      },
      [](const cuda::Driver &driver, cuda::Handle module) {
        driver.moduleUnload.unchecked(module);
      });
}

Resource Device::createStream() const {
  return own(
      [&] {
        cuda::Handle stream = nullptr;
        driver.streamCreate(&stream, cuda::kStreamNonBlocking);
        return stream;
      },
      [](const cuda::Driver &driver, cuda::Handle stream) {
        driver.streamDestroy.unchecked(stream);
      });
}

Device::Scope::Scope(const Device &device) : driver(device.driver) {
  cuda::Handle current = nullptr;
  driver.ctxGetCurrent(&current);
  pushed = current != device.context.get();
  if (pushed)
    driver.ctxPushCurrent(device.context.get());
}

Device::Scope::~Scope() {
  cuda::Handle popped = nullptr;
  if (pushed)
    driver.ctxPopCurrent.unchecked(&popped);
}

} // namespace quant_opt::runtime
