//===- Workload.cpp - A call with all of its memory -----------------------===//

#include "quant-opt/Run/Workload.h"

#include <algorithm>

using namespace quant_opt::runtime;

namespace quant_opt::run {

Workload::Workload(const Executable &executable, const Device *gpu,
                   std::span<const HostTensor> inputs)
    : executable(executable), gpu(gpu) {
  for (const HostTensor &input : inputs) {
    void *data = gpu ? memory.emplace_back(gpu->upload(input.bytes)).get()
                     : const_cast<uint8_t *>(input.bytes.data());
    arguments.push_back({data, getView(input.type)});
  }
  call.arguments = {arguments.data(), arguments.size()};
  rows = executable.countRows(QuantOptRun, call.arguments);

  for (const TensorType &type : executable.getOutputs(QuantOptRun))
    resultTypes.push_back(withRows(type, rows));
  call.prepared = allocateAll(executable.getOutputs(QuantOptPrepare), prepared);
  call.results = allocateAll(resultTypes, results);
  call.workspaceBytes =
      std::max(executable.getWorkspaceBytes(QuantOptPrepare, rows),
               executable.getWorkspaceBytes(QuantOptRun, rows));
  call.workspace = allocate(call.workspaceBytes);

  executable.launch(QuantOptPrepare, call);
  call.weightsComplete = executable.tryToWait(call.stream);
}

void *Workload::allocate(size_t bytes) {
  memory.push_back(
      gpu ? gpu->allocate(bytes)
          : Resource(new char[bytes], std::default_delete<char[]>()));
  return memory.back().get();
}

QuantOptTensors Workload::allocateAll(std::span<const TensorType> types,
                                      std::vector<QuantOptTensor> &views) {
  for (const TensorType &type : types)
    views.push_back({allocate(getByteSize(type, rows)), getView(type)});
  return {views.data(), views.size()};
}

size_t Workload::getFootprint() const {
  const Plan &plan = executable.getFunction().run;
  size_t bytes = executable.getWorkspaceBytes(QuantOptRun, rows);
  for (const auto *types : {&plan.inputs, &plan.results})
    for (const TensorType &type : *types)
      bytes += getByteSize(type, rows);
  return bytes;
}

void Workload::launch(void *stream) const {
  QuantOptCall inStream = call;
  inStream.stream = stream;
  executable.launch(QuantOptRun, inStream);
}

std::vector<HostTensor> Workload::evaluate() const {
  launch(nullptr);
  executable.tryToWait(nullptr);
  std::vector<HostTensor> tensors(resultTypes.begin(), resultTypes.end());
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::vector<uint8_t> &bytes = tensors[i].bytes;
    if (gpu)
      gpu->download(results[i].data, bytes);
    else
      std::copy_n(static_cast<uint8_t *>(results[i].data), bytes.size(),
                  bytes.begin());
  }
  return tensors;
}

} // namespace quant_opt::run
