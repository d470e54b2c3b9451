//===- Module.cpp - Fuzzes the loader, and launches what it accepts -------===//

#include "Mutate.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Shapes.h"
#include "test/Runtime/MockDriver.h"
#include "test/Runtime/Sample.h"

#include <zlib.h>

#include <bit>
#include <cstring>
#include <list>

using namespace quant_opt::runtime;

static constexpr size_t kHeaderBytes = 16, kLengthBytes = 8;

/// Tensors at an address that the host must never read.
static std::vector<QuantOptTensor>
makeTensors(std::span<const TensorType> types, int64_t rows,
            std::list<TensorType> &sized) {
  std::vector<QuantOptTensor> tensors;
  for (const TensorType &type : types)
    tensors.push_back({std::bit_cast<void *>(uintptr_t{4096}),
                       getView(sized.emplace_back(withRows(type, rows)))});
  return tensors;
}

static void launch(const Executable &code, QuantOptStage stage, int64_t rows) {
  std::list<TensorType> sized;
  auto arguments = makeTensors(code.getFunction().arguments, rows, sized);
  auto prepared = makeTensors(code.getOutputs(QuantOptPrepare), rows, sized);
  auto results = makeTensors(code.getOutputs(QuantOptRun), rows, sized);
  code.launch(stage, {{arguments.data(), arguments.size()},
                      {prepared.data(), prepared.size()},
                      {results.data(), results.size()},
                      std::bit_cast<void *>(uintptr_t{8192}),
                      size_t{1} << 46,
                      nullptr,
                      true});
}

static void checkLaunch(const mock::Launch &launch) {
  fuzz::require(launch.grid[0] >= 1 && launch.grid[0] <= INT32_MAX &&
                    launch.block[0] >= 1 && launch.block[0] <= 1024 &&
                    launch.cluster[0] <= 16 && launch.sharedBytes <= 1 << 20,
                "a launch of sizes that a GPU can have");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::vector<uint8_t> bytes(data, data + size);
  if (size >= kHeaderBytes) {
    uint32_t checksum = crc32_z(0, data + kHeaderBytes, size - kHeaderBytes);
    std::memcpy(&bytes[kHeaderBytes - 4], &checksum, 4);
  }
  mock::getState() = {};
  mock::getState().largestAllocation = 1 << 24;
  mock::getState().onLaunch = checkLaunch;
  getError([&] {
    Module module = deserialize(bytes);
    module.target = "sm_90a";
    for (Kernel &kernel : module.kernels)
      kernel.cubin = makeImage(0);
    for (const Function &function : module.functions) {
      auto code = loadOnGpu(module, function.name, Device(0));
      getError([&] { launch(*code, QuantOptPrepare, 1); });
      for (int64_t rows : {int64_t{0}, int64_t{1}, int64_t{300}, kMaxRows})
        getError([&] { launch(*code, QuantOptRun, rows); });
    }
  });
  fuzz::require(mock::getState().liveObjects == 0, "all to be released");
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(data, data + size);
  constexpr size_t kStart = kHeaderBytes + kLengthBytes;
  uint64_t length = 0;
  if (size >= kStart)
    std::memcpy(&length, data + kHeaderBytes, kLengthBytes);

  if (size < kStart || length > size - kStart || random() % 256 == 0) {
    std::vector<uint8_t> sample =
        serialize(random() % 2 == 0 ? makeSample() : makeGuardedSample());
    bytes.assign(sample.begin(), sample.end());
  } else if (size_t blobs = kStart + length; random() % 4 == 0) {
    // Blobs keep their lengths, or else no cubin would be looked at.
    std::string rest = fuzz::mutateBytes(bytes.substr(blobs));
    if (random() % 8 != 0)
      rest.resize(size - blobs);
    bytes.replace(blobs, std::string::npos, rest);
  } else {
    std::string text = fuzz::mutateTokens(bytes.substr(kStart, length), random);
    bytes.replace(kStart, length, text);
    length = text.size();
    std::memcpy(&bytes[kHeaderBytes], &length, kLengthBytes);
  }
  return fuzz::handBack(bytes, data, room);
}
