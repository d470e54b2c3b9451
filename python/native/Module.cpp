//===- Module.cpp - The extension quant_opt._native -----------------------===//

#include "Code.h"

NB_MODULE(_native, module) {
  using namespace quant_opt::python;
  // Compiled functions live as long as the process, by design.
  nb::set_leak_warnings(false);

  nb::exception<CompileError>(module, "CompileError").attr("__doc__") =
      "The compiler rejected the IR. The message holds its diagnostics.";

  nb::class_<Trace>(module, "Trace")
      .def(nb::init<>())
      .def("start", &Trace::start)
      .def("stop", &Trace::stop)
      .def("describe", &Trace::describe, nb::arg("json"),
           nb::call_guard<nb::gil_scoped_release>());

  nb::class_<Program>(module, "Program")
      .def(nb::init<const std::string &, const std::optional<std::string> &>(),
           nb::arg("ir"), nb::arg("function").none(),
           nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("weight_arguments", &Program::getWeightArguments);

  defineDeviceFunction(module);
  defineTuning(module);
}
