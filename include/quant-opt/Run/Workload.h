//===- Workload.h - A call with all of its memory ---------------*- C++ -*-===//

#ifndef QUANT_OPT_RUN_WORKLOAD_H
#define QUANT_OPT_RUN_WORKLOAD_H

#include "quant-opt/Run/HostTensor.h"
#include "quant-opt/Runtime/Device.h"
#include "quant-opt/Runtime/Executable.h"

namespace quant_opt::run {

/// A copy of the inputs on a device, with the weights prepared, ready to run.
class Workload {
public:
  /// A null `gpu` means the CPU. It, `executable` and `inputs` must outlive
  /// this.
  Workload(const runtime::Executable &executable, const runtime::Device *gpu,
           std::span<const HostTensor> inputs);
  Workload(const Workload &) = delete;
  Workload &operator=(const Workload &) = delete;

  const QuantOptCall &getCall() const { return call; }

  /// The bytes that a run reads or writes.
  size_t getFootprint() const;

  /// On a GPU, only enqueues the run.
  void launch(void *stream) const;

  /// Runs to the end, and returns the results.
  std::vector<HostTensor> evaluate() const;

private:
  QuantOptTensors allocateAll(std::span<const runtime::TensorType> types,
                              std::vector<QuantOptTensor> &views);
  void *allocate(size_t bytes);

  const runtime::Executable &executable;
  const runtime::Device *gpu;
  int64_t rows = 0;
  std::vector<runtime::Resource> memory;
  std::vector<runtime::TensorType> resultTypes;
  std::vector<QuantOptTensor> arguments, prepared, results;
  QuantOptCall call{};
};

} // namespace quant_opt::run

#endif // QUANT_OPT_RUN_WORKLOAD_H
