//===- Guard.cpp - Native kernels only once proven ------------------------===//

#include "quant-opt/Runtime/Guard.h"

#include "quant-opt/Runtime/Shapes.h"

#include <algorithm>

namespace quant_opt::runtime {

bool passes(const Executable &check, const Device &device) {
  std::vector<std::vector<uint8_t>> verdicts;
  std::vector<Resource> memory;
  std::vector<QuantOptTensor> results;
  // Results start as zeros, so a kernel that writes nothing fails.
  for (const TensorType &type : check.getOutputs(QuantOptRun)) {
    memory.push_back(
        device.upload(verdicts.emplace_back(getByteSize(type, 1))));
    results.push_back({.data = memory.back().get(), .type = getView(type)});
  }
  Resource stream = device.createStream();
  QuantOptCall call{};
  call.results = {results.data(), results.size()};
  call.workspaceBytes = check.getWorkspaceBytes(QuantOptRun, 1);
  Resource workspace = device.allocate(call.workspaceBytes);
  call.workspace = workspace.get();
  call.stream = stream.get();
  check.launch(QuantOptRun, call);
  check.tryToWait(stream.get());

  for (size_t i = 0; i < verdicts.size(); ++i) {
    device.download(memory[i].get(), verdicts[i]);
    if (!std::ranges::all_of(verdicts[i],
                             [](uint8_t agrees) { return agrees == 1; }))
      return false;
  }
  return !verdicts.empty();
}

} // namespace quant_opt::runtime
