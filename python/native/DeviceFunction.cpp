//===- DeviceFunction.cpp - Calls on torch tensors ------------------------===//

#include "Code.h"

#include <algorithm>
#include <numeric>

namespace quant_opt::python {
namespace {

void checkCount(const char *what, size_t expected, size_t actual) {
  if (expected != actual)
    throw nb::type_error(
        nb::str("expected {} {}{}, got {}")
            .format(expected, what, expected == 1 ? "" : "s", actual)
            .c_str());
}

/// Where a caller wants the results of a call.
struct Destinations {
  /// Empty if they are to be allocated.
  std::vector<nb::handle> tensors;
  /// An argument in which the function is elementwise, so that a result may
  /// take its very place.
  std::optional<size_t> inPlace;
  /// The axes that allocated matrices get in place of their rows.
  std::optional<std::span<const int64_t>> leading;
};

/// A lone result as it is, and several as a tuple.
nb::object toPython(const std::vector<Tensor> &results) {
  if (results.size() == 1)
    return results[0].owner;
  nb::list list;
  for (const Tensor &result : results)
    list.append(result.owner);
  return nb::tuple(list);
}

/// A program on one device, with or without its weights.
class DeviceFunction {
public:
  DeviceFunction(const Program &program, const nb::object &device,
                 const std::optional<std::string> &target)
      : torch(device),
        code(std::make_shared<Code>(program, getIndex(device), target)),
        weightPositions(program.getWeightArguments()),
        kept(quantOptCountArguments(code->getAny())) {
    for (uint32_t i = 0; i < kept.size(); ++i)
      freePositions.push_back(i);
  }

  nb::object call(const nb::args &tensors, nb::handle out,
                  std::optional<size_t> inPlace) const {
    checkCount("argument", freePositions.size(), tensors.size());
    Destinations to{listOut(out), inPlace, {}};
    std::vector<Tensor> results = run(read(freePositions, tensors), to);
    for (size_t i = 0; i < to.tensors.size(); ++i)
      if (!results[i].owner.is(to.tensors[i]))
        torch.copy(results[i].owner, to.tensors[i]);
    return out.is_none() ? toPython(results) : nb::borrow(out);
  }

  /// Calls a function of matrices with all but the last axis of each tensor as
  /// rows. To reshape in PyTorch would take as long as the launch.
  nb::object mapRows(const nb::args &tensors) const {
    checkCount("argument", freePositions.size(), tensors.size());
    std::vector<Tensor> arguments = read(freePositions, tensors);
    std::vector<int64_t> leading;
    for (uint32_t i : freePositions) {
      std::vector<int64_t> &shape = arguments[i].shape;
      if (shape.empty())
        throw nb::value_error("expected at least one axis, got a scalar");
      std::span axes(shape.begin(), shape.end() - 1);
      // The runtime compares the rows of matrices, in its own words.
      bool areMatrices = axes.size() == 1 && leading.size() == 1;
      if (i == freePositions.front())
        leading.assign(axes.begin(), axes.end());
      else if (!areMatrices && !std::ranges::equal(axes, leading))
        throw nb::value_error(
            nb::str("argument {}: expected leading axes {}, got shape {}")
                .format(i, leading, shape)
                .c_str());
      shape = {
          std::reduce(axes.begin(), axes.end(), int64_t{1}, std::multiplies()),
          shape.back()};
    }
    return toPython(run(arguments, {{}, {}, leading}));
  }

  /// This function with `tensors` as its last arguments, which are checked only
  /// now. It sees later changes to those that are contiguous and aligned.
  DeviceFunction hold(const nb::args &tensors) const {
    DeviceFunction held = *this;
    size_t count = std::min(tensors.size(), freePositions.size());
    checkCount("argument", count, tensors.size());
    held.freePositions.resize(freePositions.size() - count);
    held.kept = read(std::span(freePositions).last(count), tensors);
    return held;
  }

  DeviceFunction bind(const nb::args &tensors) const {
    checkCount("weight", weightPositions.size(), tensors.size());
    std::vector<Tensor> weights = read(weightPositions, tensors);
    DeviceFunction bound = *this;
    bound.weightPositions.clear();

    // A repack that also reads an argument of the call stays in the call.
    std::erase_if(bound.freePositions,
                  [&](uint32_t i) { return weights[i].owner.is_valid(); });
    if (std::ranges::none_of(bound.freePositions, [&](uint32_t i) {
          return reads(QuantOptPrepare, i);
        })) {
      bound.prepared = launch(QuantOptPrepare, weights, {});
      void *stream = torch.getStream();
      const QuantOptExecutable *executable = code->getAny();
      nb::gil_scoped_release release;
      check(quantOptWaitForWeights(executable, stream, &bound.weightsComplete));
    }

    for (uint32_t i : weightPositions)
      if (!bound.prepared || reads(QuantOptRun, i))
        bound.kept[i] = read(weights[i].owner.attr("detach")(), i);
    return bound;
  }

private:
  bool reads(QuantOptStage stage, size_t index) const {
    return quantOptReadsArgument(code->getAny(), stage, index);
  }

  Tensor read(nb::handle tensor, size_t index) const {
    return torch.read(tensor, index,
                      quantOptGetArgumentType(code->getAny(), index).element);
  }

  /// All of the source's arguments: `tensors` at `positions`, and those kept.
  std::vector<Tensor> read(std::span<const uint32_t> positions,
                           const nb::args &tensors) const {
    std::vector<Tensor> arguments = kept;
    for (size_t i = 0; i < positions.size(); ++i)
      arguments[positions[i]] = read(tensors[i], positions[i]);
    return arguments;
  }

  std::vector<Tensor> run(const std::vector<Tensor> &arguments,
                          const Destinations &to) const {
    return prepared ? launch(QuantOptRun, arguments, *prepared, to)
                    : launch(QuantOptRun, arguments,
                             launch(QuantOptPrepare, arguments, {}), to);
  }

  std::vector<nb::handle> listOut(nb::handle out) const {
    std::vector<nb::handle> tensors;
    if (out.is_none())
      return tensors;
    if (nb::isinstance<nb::tuple>(out))
      for (nb::handle tensor : nb::borrow<nb::tuple>(out))
        tensors.push_back(tensor);
    else
      tensors.push_back(out);
    checkCount("out tensor", quantOptCountOutputs(code->getAny(), QuantOptRun),
               tensors.size());
    return tensors;
  }

  /// Whether kernels can write `tensor` while they use the others.
  bool isWritable(const Tensor &tensor, const std::vector<Tensor> &arguments,
                  const std::vector<Tensor> &outputs,
                  std::optional<size_t> inPlace) const {
    auto overlaps = [&](const Tensor &other) {
      return torch.overlap(tensor, other);
    };
    for (size_t i = 0; i < arguments.size(); ++i)
      if (overlaps(arguments[i]) &&
          !(i == inPlace && tensor.owner.is(arguments[i].owner)))
        return false;
    return tensor.owner.is_valid() && std::ranges::none_of(outputs, overlaps);
  }

  std::vector<Tensor> getOutputs(QuantOptStage stage, int64_t rows,
                                 const std::vector<Tensor> &arguments,
                                 const Destinations &to) const {
    std::vector<Tensor> outputs(quantOptCountOutputs(code->getAny(), stage));
    for (size_t i = 0; i < outputs.size(); ++i) {
      QuantOptType type = quantOptGetOutputType(code->getAny(), stage, i);
      if (!to.tensors.empty()) {
        Tensor given = torch.readOut(to.tensors[i], i, type, rows);
        if (isWritable(given, arguments, outputs, to.inPlace))
          outputs[i] = std::move(given);
      }
      if (!outputs[i].owner.is_valid())
        outputs[i] = torch.allocate(type, rows,
                                    type.rank == 2 ? to.leading : std::nullopt);
    }
    return outputs;
  }

  /// Returns the outputs of `stage`, which are those of `to` where they can be.
  std::vector<Tensor> launch(QuantOptStage stage,
                             const std::vector<Tensor> &arguments,
                             const std::vector<Tensor> &weights,
                             const Destinations &to = {}) const {
    bool isTraced = code->isTraced(stage);
    const QuantOptExecutable *executable = code->get(isTraced);
    QuantOptCall call{};
    std::vector<QuantOptTensor> argumentViews = getViews(arguments);
    call.arguments = {argumentViews.data(), argumentViews.size()};
    int64_t rows = 0;
    check(quantOptMeasure(executable, stage, call.arguments, &rows,
                          &call.workspaceBytes));

    std::vector<Tensor> outputs = getOutputs(stage, rows, arguments, to);
    // PyTorch reuses freed memory in stream order, so this may go on return.
    Tensor workspace;
    if (auto bytes = static_cast<int64_t>(call.workspaceBytes))
      workspace = torch.allocate({QuantOptU8, 1, &bytes}, rows);

    std::vector<QuantOptTensor> weightViews = getViews(weights);
    std::vector<QuantOptTensor> outputViews = getViews(outputs);
    call.results = {outputViews.data(), outputViews.size()};
    call.prepared = stage == QuantOptRun ? QuantOptTensors{weightViews.data(),
                                                           weightViews.size()}
                                         : call.results;
    call.workspace = workspace.data;
    call.stream = torch.getStream();
    call.weightsComplete = weightsComplete;
    {
      nb::gil_scoped_release release;
      check(isTraced ? quantOptRunTraced(executable, &call, currentTrace.get())
                     : quantOptLaunch(executable, stage, &call));
    }
    return outputs;
  }

  Torch torch;
  std::shared_ptr<Code> code;
  /// The arguments that `bind` takes, and those that a call takes.
  std::vector<uint32_t> weightPositions;
  std::vector<uint32_t> freePositions;
  /// By position, what is held, and the bound weights that a call reads as they
  /// are.
  std::vector<Tensor> kept;
  std::optional<std::vector<Tensor>> prepared;
  bool weightsComplete = false;
};

} // namespace

void defineDeviceFunction(nb::module_ &module) {
  nb::class_<DeviceFunction>(module, "DeviceFunction")
      .def(nb::init<const Program &, const nb::object &,
                    const std::optional<std::string> &>(),
           nb::arg("program"), nb::arg("device"), nb::arg("target").none())
      .def("__call__", &DeviceFunction::call, nb::arg("tensors"),
           nb::arg("out") = nb::none(), nb::arg("in_place") = nb::none())
      .def("map_rows", &DeviceFunction::mapRows)
      .def("hold", &DeviceFunction::hold)
      .def("bind", &DeviceFunction::bind);
}

} // namespace quant_opt::python
