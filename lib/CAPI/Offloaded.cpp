//===- Offloaded.cpp - What the code of --quant-offload calls -------------===//

#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Shapes.h"

#include <bit>
#include <iostream>

using namespace quant_opt::runtime;

/// Takes a tensor of each of `types` from `fields`.
static std::vector<QuantOptTensor>
readTensors(const int64_t *&fields, std::span<const TensorType> types) {
  std::vector<QuantOptTensor> tensors;
  for (const TensorType &type : types) {
    tensors.push_back({std::bit_cast<void *>(*fields),
                       {getView(type).element, type.shape.size(), fields + 1}});
    fields += 1 + type.shape.size();
  }
  return tensors;
}

static std::span<uint8_t> getBytes(const QuantOptTensor &tensor) {
  const QuantOptType &type = tensor.type;
  return {static_cast<uint8_t *>(tensor.data),
          getByteSize({static_cast<ElementType>(type.element),
                       {type.shape, type.shape + type.rank}},
                      /*rows=*/1)};
}

static void call(const Module &module, const int64_t *fields) {
  Device device(0);
  std::unique_ptr<Executable> code = loadOnGpu(module, "", device);
  std::vector<Resource> memory;
  auto keep = [&](Resource resource) {
    return memory.emplace_back(std::move(resource)).get();
  };

  std::vector arguments = readTensors(fields, code->getFunction().arguments);
  for (QuantOptTensor &tensor : arguments)
    if (std::span bytes = getBytes(tensor); !bytes.empty())
      tensor.data = keep(device.upload(bytes));
  std::vector onHost = readTensors(fields, code->getOutputs(QuantOptRun));
  std::vector results = onHost;
  for (QuantOptTensor &tensor : results)
    tensor.data = keep(device.allocate(getBytes(tensor).size()));
  std::vector<QuantOptTensor> prepared;
  for (const TensorType &type : code->getOutputs(QuantOptPrepare))
    prepared.push_back(
        {keep(device.allocate(getByteSize(type, /*rows=*/1))), getView(type)});

  QuantOptCall call{};
  call.arguments = {arguments.data(), arguments.size()};
  call.prepared = {prepared.data(), prepared.size()};
  call.results = {results.data(), results.size()};
  for (QuantOptStage stage : {QuantOptPrepare, QuantOptRun}) {
    call.workspaceBytes =
        code->getWorkspaceBytes(stage, code->countRows(stage, call.arguments));
    call.workspace = keep(device.allocate(call.workspaceBytes));
    code->launch(stage, call);
  }
  device.synchronize();
  for (size_t i = 0; i < results.size(); ++i)
    if (std::span bytes = getBytes(onHost[i]); !bytes.empty())
      device.download(results[i].data, bytes);
}

/// Runs the only function of `module` on GPU 0. For each argument and then each
/// result, `fields` holds its address on the host and its sizes. The generated
/// program has no way to take an error, so one ends it.
extern "C" void quantOptCallOffloaded(const uint8_t *module, size_t size,
                                      const int64_t *fields) {
  try {
    call(deserialize({module, size}), fields);
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }
}
