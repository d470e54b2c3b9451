//===- Tuning.cpp - The tuner, called from Python -------------------------===//

#include "Code.h"

#include <nanobind/stl/map.h>

namespace quant_opt::python {
namespace {

std::string tune(const Program &program, const nb::object &device,
                 const std::optional<std::string> &target,
                 const std::map<uint16_t, nb::object> &weights,
                 const std::optional<std::vector<int64_t>> &rows,
                 std::optional<size_t> candidates, std::optional<double> margin,
                 nb::handle progress) {
  Torch host(nb::module_::import_("torch").attr("device")("cpu"));
  std::vector<Tensor> arguments(weights.empty() ? 0
                                                : weights.rbegin()->first + 1);
  for (const auto &[position, tensor] : weights)
    arguments[position] = host.read(tensor, position);
  std::vector<QuantOptTensor> views = getViews(arguments);

  struct Context {
    nb::handle progress;
    std::exception_ptr failure;
    std::string report;
  } context{progress, nullptr, ""};
  QuantOptTuning tuning = quantOptGetDefaultTuning();
  tuning.target = target ? target->c_str() : nullptr;
  tuning.rows = rows ? rows->data() : nullptr;
  tuning.rowCount = rows ? rows->size() : 0;
  tuning.candidates = candidates.value_or(tuning.candidates);
  tuning.margin = margin.value_or(tuning.margin);
  tuning.arguments = {views.data(), views.size()};
  tuning.stream = Torch(device).getStream();
  tuning.context = &context;
  tuning.progress = [](const char *line, void *opaque) {
    auto *context = static_cast<Context *>(opaque);
    nb::gil_scoped_acquire acquire;
    try {
      if (PyErr_CheckSignals() != 0)
        throw nb::python_error();
      if (!context->progress.is_none())
        context->progress(line);
    } catch (...) {
      context->failure = std::current_exception();
    }
    return !context->failure;
  };

  int index = getIndex(device);
  QuantOptError *error = nullptr;
  {
    nb::gil_scoped_release release;
    error = quantOptTune(program.get(), index, &tuning,
                         [](const char *text, void *opaque) {
                           static_cast<Context *>(opaque)->report = text;
                         });
  }
  ++tunings;
  if (context.failure) {
    quantOptDestroyError(error);
    std::rethrow_exception(context.failure);
  }
  check(error);
  return context.report;
}

void clearTuning() {
  check(quantOptClearTuning());
  ++tunings;
}

} // namespace

void defineTuning(nb::module_ &module) {
  module.def("tune", tune, nb::arg("program"), nb::arg("device"),
             nb::arg("target").none(), nb::arg("weights"),
             nb::arg("rows").none(), nb::arg("candidates").none(),
             nb::arg("margin").none(), nb::arg("progress").none());
  module.def("clear_tuning", clearTuning);
}

} // namespace quant_opt::python
