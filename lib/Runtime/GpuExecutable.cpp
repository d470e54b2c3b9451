//===- GpuExecutable.cpp - Runs plans on a GPU ----------------------------===//

#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Guard.h"
#include "quant-opt/Runtime/Shapes.h"
#include "quant-opt/Runtime/Steps.h"
#include "quant-opt/Runtime/Trace.h"
#include "quant-opt/Runtime/Verify.h"

#include <algorithm>
#include <bit>
#include <iostream>

namespace quant_opt::runtime {
namespace {

constexpr uint32_t kMaxPortableCluster = 8;

bool covers(const Launch &launch, int64_t rows) {
  return launch.minRows <= rows && rows <= launch.maxRows;
}

/// A plan with its constants on the device.
struct LoadedPlan {
  LoadedPlan(const Plan &plan, const Device &device)
      : plan(plan), users(plan.temporaries.size()) {
    for (const std::vector<uint8_t> &bytes : plan.constants)
      constants.push_back(device.upload(bytes));
    forEachLaunch(plan, [&](const Launch &launch, Operands operands) {
      for (const Parameter &parameter : launch.parameters)
        if (const Buffer *buffer = getBuffer(parameter))
          addUser(resolve(*buffer, operands), launch);
    });
  }

  void addUser(Buffer buffer, const Launch &launch) {
    if (buffer.kind == Buffer::Kind::Temporary &&
        std::ranges::none_of(users[buffer.index], [&](const Launch *known) {
          return covers(*known, launch.minRows) &&
                 covers(*known, launch.maxRows);
        }))
      users[buffer.index].push_back(&launch);
  }

  /// The bytes that the first `count` temporaries take in the workspace.
  size_t getOffset(size_t count, int64_t rows) const {
    constexpr size_t kAlignment = QUANT_OPT_WORKSPACE_ALIGNMENT;
    size_t offset = 0;
    for (size_t i = 0; i < count; ++i) {
      if (std::ranges::none_of(users[i], [&](const Launch *launch) {
            return covers(*launch, rows);
          }))
        continue;
      size_t bytes = (getByteSize(plan.temporaries[i], rows) + kAlignment - 1) /
                     kAlignment * kAlignment;
      if (__builtin_add_overflow(offset, bytes, &offset))
        throw Error(QuantOptErrorArgument, "the workspace for ", rows,
                    " rows overflows 64 bits");
    }
    return offset;
  }

  const Plan &plan;
  /// For each temporary, a launch that names it in each range of rows.
  std::vector<std::vector<const Launch *>> users;
  std::vector<Resource> constants;
};

/// Stack storage for one launch's parameters, which the driver copies.
struct PackedParameters {
  std::array<cuda::EncodedMap, kMaxTensorMaps> maps;
  std::array<uint64_t, kMaxParameters> scalars;
  std::array<void *, kMaxParameters> pointers;
};

class GpuExecutable final : public Executable {
public:
  GpuExecutable(const Module &module, const Function &source,
                const Device &device)
      : Executable(source), device(device), kernels(module.kernels.size()),
        prepare(getFunction().prepare ? *getFunction().prepare : nothing,
                device),
        run(getFunction().run, device) {
    Device::Scope scope(device);
    for (const LoadedPlan *loaded : {&prepare, &run})
      for (const Launch &launch : loaded->plan.launches)
        loadKernel(module.kernels[launch.kernel], launch);
  }

  size_t getWorkspaceBytes(QuantOptStage stage, int64_t rows) const override {
    const LoadedPlan &loaded = getPlan(stage);
    return loaded.getOffset(loaded.plan.temporaries.size(), rows);
  }

  bool tryToWait(void *stream) const override {
    Device::Scope scope(device);
    if (device.isCapturing(stream))
      return false;
    driver.streamSynchronize(stream);
    return true;
  }

private:
  struct LoadedKernel {
    std::string name;
    Resource module;
    cuda::Handle function = nullptr;
    uint32_t sharedBytes = 0;
  };

  const LoadedPlan &getPlan(QuantOptStage stage) const {
    return stage == QuantOptRun ? run : prepare;
  }

  uint32_t getSharedBytes(const Launch &launch, int64_t blocks) const;
  void loadKernel(const Kernel &kernel, const Launch &launch);
  void launchChecked(QuantOptStage stage, const QuantOptCall &call,
                     int64_t rows, Trace *trace) const override;
  void *addToTrace(const Launch &launch, int64_t blocks, void *stream,
                   Trace *trace) const;
  void *getAddress(Buffer buffer, QuantOptStage stage, const QuantOptCall &call,
                   int64_t rows) const;
  bool encode(const TensorMap &map, void *address, int64_t rows,
              cuda::EncodedMap &encoded) const;
  bool pack(const Launch &launch, Operands operands, QuantOptStage stage,
            const QuantOptCall &call, int64_t rows, Trace *trace,
            PackedParameters &packed) const;

  const cuda::Driver &driver = cuda::getDriver();
  Device device;
  int64_t multiprocessors = device.getAttribute(cuda::kDeviceMultiprocessors);
  int64_t sharedBytes =
      device.getAttribute(cuda::kDeviceSharedBytesPerMultiprocessor);
  std::vector<LoadedKernel> kernels;
  /// Stands in where a function has no weights to prepare.
  Plan nothing;
  LoadedPlan prepare;
  LoadedPlan run;
  /// The records that captured launches write, whatever becomes of their trace.
  mutable std::vector<Resource> capturedRecords;
  mutable std::mutex mutex;
};

/// A kernel that starts early puts its blocks on whichever SMs are free first,
/// as many as fit. Asking for shared memory that it does not need spreads them
/// out.
uint32_t GpuExecutable::getSharedBytes(const Launch &launch,
                                       int64_t blocks) const {
  constexpr int64_t kMostToSpread = 6, kReserved = 1024;
  int64_t each =
      std::max<int64_t>((blocks + multiprocessors - 1) / multiprocessors, 2);
  if (!launch.overlaps || launch.cluster > 1 || each > kMostToSpread)
    return launch.sharedBytes;
  return std::max<int64_t>(launch.sharedBytes,
                           sharedBytes / each / kReserved * kReserved -
                               kReserved);
}

void GpuExecutable::loadKernel(const Kernel &kernel, const Launch &launch) {
  LoadedKernel &loaded = kernels[launch.kernel];
  if (!loaded.module) {
    loaded.name = kernel.name;
    loaded.module = device.loadModule(kernel.cubin);
    driver.moduleGetFunction(&loaded.function, loaded.module.get(),
                             kernel.name.c_str());
    // Kernels overlap only if they agree on how to split L1 and shared memory.
    driver.funcSetAttribute(loaded.function, cuda::kFunctionSharedCarveout,
                            100);
  }
  if (uint32_t most = getSharedBytes(launch, 1); most > loaded.sharedBytes) {
    loaded.sharedBytes = most;
    driver.funcSetAttribute(loaded.function,
                            cuda::kFunctionMaxDynamicSharedBytes,
                            static_cast<int>(most));
  }
  if (launch.cluster > kMaxPortableCluster)
    driver.funcSetAttribute(loaded.function, cuda::kFunctionNonPortableCluster,
                            1);
}

void *GpuExecutable::getAddress(Buffer buffer, QuantOptStage stage,
                                const QuantOptCall &call, int64_t rows) const {
  switch (buffer.kind) {
  case Buffer::Kind::Input: {
    std::span<const uint32_t> read = getReadArguments(stage);
    return buffer.index < read.size()
               ? call.arguments.items[read[buffer.index]].data
               : call.prepared.items[buffer.index - read.size()].data;
  }
  case Buffer::Kind::Result:
    return (stage == QuantOptRun ? call.results : call.prepared)
        .items[buffer.index]
        .data;
  case Buffer::Kind::Temporary:
    return static_cast<char *>(call.workspace) +
           getPlan(stage).getOffset(buffer.index, rows);
  case Buffer::Kind::Constant:
    return getPlan(stage).constants[buffer.index].get();
  case Buffer::Kind::Trace:
  case Buffer::Kind::Operand:
    break;
  }
  return nullptr;
}

void *GpuExecutable::addToTrace(const Launch &launch, int64_t blocks,
                                void *stream, Trace *trace) const {
  if (!trace)
    throw Error(QuantOptErrorArgument,
                "expected a trace for code that was compiled for one");
  Resource records = trace->addLaunch(device, getFunction().name,
                                      kernels[launch.kernel].name, blocks);
  if (device.isCapturing(stream)) {
    std::scoped_lock lock(mutex);
    capturedRecords.push_back(records);
  }
  return records.get();
}

/// Returns false if the tensor is empty, which a descriptor cannot express.
bool GpuExecutable::encode(const TensorMap &map, void *address, int64_t rows,
                           cuda::EncodedMap &encoded) const {
  // A copy with zero fill depends on nothing but the element's width.
  constexpr std::array kTypeByLogBytes = {cuda::kMapUInt8, cuda::kMapUInt16,
                                          cuda::kMapUInt32, cuda::kMapUInt64};
  constexpr std::array<uint32_t, kMaxTensorMapRank> kSteps = {1, 1, 1, 1, 1};
  std::array<uint64_t, kMaxTensorMapRank> sizes{};
  std::array<uint64_t, kMaxTensorMapRank> strides{};
  for (size_t i = 0; i < map.sizes.size(); ++i) {
    sizes[i] = evaluate(map.sizes[i], rows);
    if (sizes[i] == 0)
      return false;
  }
  std::ranges::copy(map.strides, strides.begin());
  driver.tensorMapEncodeTiled(
      &encoded, kTypeByLogBytes[std::countr_zero(getByteSize(map.element))],
      map.sizes.size(), address, sizes.data(), strides.data(), map.box.data(),
      kSteps.data(), cuda::kMapInterleaveNone,
      map.swizzle128 ? cuda::kMapSwizzle128 : cuda::kMapSwizzleNone,
      cuda::kMapPromote128, cuda::kMapFillZero);
  return true;
}

/// Returns false if the launch would work on an empty tensor map.
bool GpuExecutable::pack(const Launch &launch, Operands operands,
                         QuantOptStage stage, const QuantOptCall &call,
                         int64_t rows, Trace *trace,
                         PackedParameters &packed) const {
  void *records = nullptr;
  size_t maps = 0;
  for (size_t i = 0; i < launch.parameters.size(); ++i) {
    const Parameter &parameter = launch.parameters[i];
    packed.pointers[i] = &packed.scalars[i];
    if (const auto *expr = std::get_if<Expr>(&parameter)) {
      packed.scalars[i] = evaluate(*expr, rows);
      continue;
    }
    Buffer buffer = resolve(*getBuffer(parameter), operands);
    bool isTrace = buffer.kind == Buffer::Kind::Trace;
    if (isTrace && !records)
      records =
          addToTrace(launch, evaluate(launch.blocks, rows), call.stream, trace);
    void *address = isTrace ? records : getAddress(buffer, stage, call, rows);
    packed.scalars[i] = reinterpret_cast<uintptr_t>(address);
    if (const auto *map = std::get_if<TensorMap>(&parameter)) {
      packed.pointers[i] = &packed.maps[maps];
      if (!encode(*map, address, rows, packed.maps[maps++]))
        return false;
    }
  }
  return true;
}

void GpuExecutable::launchChecked(QuantOptStage stage, const QuantOptCall &call,
                                  int64_t rows, Trace *trace) const {
  const Plan &plan = getPlan(stage).plan;
  auto countBlocks = [&](const Launch &launch) {
    return covers(launch, rows) ? evaluate(launch.blocks, rows) : 0;
  };
  constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();
  for (const Launch &launch : plan.launches)
    if (int64_t blocks = countBlocks(launch); blocks > kMaxBlocks)
      throw Error(QuantOptErrorArgument, "expected at most ", kMaxBlocks,
                  " blocks in a launch, got ", blocks, " for ", rows, " rows");

  Device::Scope scope(device);
  // One launch in plain stream order puts all later ones behind the repack.
  bool mayOverlap = call.weightsComplete;
  forEachLaunch(plan, [&](const Launch &launch, Operands operands) {
    int64_t blocks = countBlocks(launch);
    PackedParameters packed;
    if (blocks <= 0 ||
        !pack(launch, operands, stage, call, rows, trace, packed))
      return;

    std::array<cuda::LaunchAttribute, 2> attributes;
    uint32_t count = 0;
    if (launch.cluster > 1)
      attributes[count++] = {cuda::kLaunchClusterDimension,
                             {launch.cluster, 1, 1}};
    if (launch.overlaps && mayOverlap)
      attributes[count++] = {cuda::kLaunchProgrammaticSerialization, {1}};
    cuda::LaunchConfig config{.grid = {static_cast<uint32_t>(blocks), 1, 1},
                              .block = {launch.threads, 1, 1},
                              .sharedBytes = getSharedBytes(launch, blocks),
                              .stream = call.stream,
                              .attributes = attributes.data(),
                              .attributeCount = count};
    driver.launchKernel(&config, kernels[launch.kernel].function,
                        packed.pointers.data(), nullptr);
    mayOverlap = true;
  });
}

} // namespace

std::unique_ptr<Executable> loadOnGpu(const Module &module,
                                      std::string_view function,
                                      const Device &device) {
  verify(module);
  if (!device.supports(module.target))
    throw Error(QuantOptErrorDevice, "expected a module for ", device.getChip(),
                " (", device.getName(), "), got one for ", module.target,
                "; compile it with --target=", device.getChip());
  std::vector<std::string> names;
  names.reserve(module.functions.size());
  for (const Function &candidate : module.functions)
    names.push_back(candidate.name);
  const Function *chosen = &module.functions[selectFunction(names, function)];
  if (!chosen->guard.empty() &&
      !passes(GpuExecutable(module, chosen->guard.front(), device), device)) {
    std::cerr << "warning: the native FP4 kernels of @" << chosen->name
              << " disagree with the portable ones on " << device.getName()
              << ", which will run instead\n";
    chosen = &chosen->guard.back();
  }
  return std::make_unique<GpuExecutable>(module, *chosen, device);
}

} // namespace quant_opt::runtime
