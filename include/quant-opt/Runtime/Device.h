//===- Device.h - A GPU and what lives on it --------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_DEVICE_H
#define QUANT_OPT_RUNTIME_DEVICE_H

#include "quant-opt/Runtime/Driver.h"

#include <memory>
#include <span>
#include <string>

namespace quant_opt::runtime {

/// Releases a driver object, or device memory, when its last copy goes.
using Resource = std::shared_ptr<void>;

/// A GPU and its primary context, which PyTorch and the CUDA runtime use too.
/// Works on any thread, and leaves the thread's current context as it was.
class Device {
public:
  /// Throws an Error that says what to do if there is no such GPU.
  explicit Device(int ordinal);

  bool operator==(const Device &other) const { return handle == other.handle; }

  int getAttribute(int attribute) const;
  std::string getName() const;

  /// The compute capability without its dot, such as 90.
  int getCapability() const;

  /// The target that makes full use of the GPU, such as `sm_90a`.
  std::string getChip() const;

  /// Whether machine code for `target` runs here.
  bool supports(const std::string &target) const;

  // These may be called while a stream is being captured, and are not captured.
  Resource allocate(size_t bytes) const;
  /// The copy is complete on return.
  Resource upload(std::span<const uint8_t> bytes) const;
  Resource loadModule(std::span<const uint8_t> cubin) const;
  Resource createStream() const;

  /// Copies `bytes.size()` bytes to the host, after the default stream's work.
  void download(const void *memory, std::span<uint8_t> bytes) const;

  // These two only enqueue their work.
  void copy(const void *from, void *to, size_t bytes, void *stream) const;
  void fill(void *memory, size_t bytes, uint8_t value, void *stream) const;

  /// Waits for the work in all streams.
  void synchronize() const;

  bool isCapturing(void *stream) const;

  /// Makes the device's context current for a scope.
  class Scope {
  public:
    explicit Scope(const Device &device);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    const cuda::Driver &driver;
    bool pushed;
  };

private:
  template <typename Create, typename Destroy>
  Resource own(Create create, Destroy destroy) const;

  const cuda::Driver &driver;
  int handle = 0;
  Resource context;
};

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_DEVICE_H
