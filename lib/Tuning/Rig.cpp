//===- Rig.cpp - The memory that all candidates run on --------------------===//

#include "Rig.h"

#include "quant-opt/Run/Replay.h"

#include <cmath>

using namespace quant_opt::runtime;

namespace quant_opt::tuning {
namespace {

/// The first `rows` rows' worth of some tensors.
struct Views {
  Views(QuantOptTensors whole, std::span<const TensorType> declared,
        int64_t rows) {
    types.reserve(declared.size());
    for (size_t i = 0; i < declared.size(); ++i)
      items.push_back({whole.items[i].data, getView(types.emplace_back(
                                                withRows(declared[i], rows)))});
  }

  std::vector<TensorType> types;
  std::vector<QuantOptTensor> items;
};

} // namespace

Rig::Rig(const Executable &preparer, const Device &gpu,
         std::span<const run::HostTensor> inputs)
    : preparer(preparer), gpu(gpu), workload(preparer, &gpu, inputs),
      stream(gpu.createStream()) {
  QuantOptTensors prepared = workload.getCall().prepared;
  copies.emplace_back(prepared.items, prepared.items + prepared.count);
}

void Rig::addCopies() {
  std::span<const TensorType> types = preparer.getOutputs(QuantOptPrepare);
  size_t bytes = 0;
  for (const TensorType &type : types)
    bytes += getByteSize(type, 0);
  if (bytes == 0)
    return;
  while (copies.size() < run::countColdCopies(gpu, bytes)) {
    std::vector<QuantOptTensor> copy;
    for (auto [type, first] : llvm::zip(types, copies.front())) {
      memory.push_back(gpu.allocate(getByteSize(type, 0)));
      gpu.copy(first.data, memory.back().get(), getByteSize(type, 0),
               stream.get());
      copy.push_back({memory.back().get(), first.type});
    }
    copies.push_back(copy);
  }
  preparer.tryToWait(stream.get());
}

void Rig::reserveWorkspace(const Executable &code, int64_t rows) {
  size_t bytes = code.getWorkspaceBytes(QuantOptRun, rows);
  if (bytes <= workspaceBytes)
    return;
  workspace.reset();
  workspaceBytes = 0;
  workspace = gpu.allocate(bytes);
  workspaceBytes = bytes;
}

void Rig::launch(const Executable &code, int64_t rows, size_t copy) const {
  QuantOptCall call = workload.getCall();
  Views arguments(call.arguments, code.getFunction().arguments, rows),
      results(call.results, code.getOutputs(QuantOptRun), rows);
  call.arguments.items = arguments.items.data();
  call.results.items = results.items.data();
  call.prepared.items = copies[copy].data();
  call.workspace = workspace.get();
  call.workspaceBytes = workspaceBytes;
  call.stream = stream.get();
  code.launch(QuantOptRun, call);
}

void Rig::evaluate(const Executable &code, int64_t rows, Results &results) {
  constexpr uint8_t kNanInAnyType = 0xff;
  reserveWorkspace(code, rows);
  Views views(workload.getCall().results, code.getOutputs(QuantOptRun), rows);
  if (!llvm::equal(results, views.types,
                   [](const auto &result, const auto &type) {
                     return result.type.shape == type.shape;
                   }))
    results = Results(views.types.begin(), views.types.end());

  gpu.fill(workspace.get(), code.getWorkspaceBytes(QuantOptRun, rows),
           kNanInAnyType, stream.get());
  for (auto [view, result] : llvm::zip(views.items, results))
    gpu.fill(view.data, result.bytes.size(), kNanInAnyType, stream.get());
  launch(code, rows, 0);
  code.tryToWait(stream.get());
  for (auto [view, result] : llvm::zip(views.items, results))
    gpu.download(view.data, result.bytes);
}

std::vector<double> Rig::measure(std::span<const Executable *const> codes,
                                 int64_t rows, size_t rounds) {
  // A graph this long hides the cost of starting it.
  constexpr double kMicroseconds = 400, kShortestCall = 2;
  addCopies();
  for (const Executable *code : codes)
    reserveWorkspace(*code, rows);
  auto capture = [&](const Executable &code, size_t calls) {
    return run::Replay(gpu, stream.get(), calls, [&](size_t call) {
      launch(code, rows, call % copies.size());
    });
  };
  double estimate =
      std::max(capture(*codes.front(), copies.size()).measure(), kShortestCall);
  size_t calls = llvm::alignTo(
      static_cast<size_t>(std::ceil(kMicroseconds / estimate)), copies.size());

  std::vector<run::Replay> replays;
  for (const Executable *code : codes)
    replays.push_back(capture(*code, calls));
  std::vector<std::vector<double>> samples(codes.size());
  for (size_t round = 0; round < rounds; ++round)
    for (auto [replay, own] : llvm::zip(replays, samples))
      own.push_back(replay.measure());
  std::vector<double> times(codes.size());
  llvm::transform(samples, times.begin(), run::getMedian);
  return times;
}

} // namespace quant_opt::tuning
