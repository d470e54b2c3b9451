//===- Code.h - The C API's objects -----------------------------*- C++ -*-===//

#ifndef QUANT_OPT_PYTHON_NATIVE_CODE_H
#define QUANT_OPT_PYTHON_NATIVE_CODE_H

#include "Errors.h"
#include "Torch.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>

namespace quant_opt::python {

inline void appendText(const char *text, void *to) {
  static_cast<std::string *>(to)->append(text);
}

/// The trace that this thread's calls go to, if any.
inline thread_local std::shared_ptr<QuantOptTrace> currentTrace;

class Trace {
public:
  Trace() {
    QuantOptTrace *created = nullptr;
    check(quantOptCreateTrace(&created));
    trace.reset(created, quantOptDestroyTrace);
  }

  void start() const {
    if (currentTrace)
      throw std::runtime_error("this thread is already recording a trace");
    currentTrace = trace;
  }

  void stop() const {
    if (currentTrace == trace)
      currentTrace.reset();
  }

  std::string describe(bool json) const {
    std::string text;
    check(quantOptDescribeTrace(trace.get(), json, appendText, &text));
    return text;
  }

private:
  std::shared_ptr<QuantOptTrace> trace;
};

class Program {
public:
  Program(const std::string &ir, const std::optional<std::string> &function) {
    QuantOptProgram *parsed = nullptr;
    check(quantOptParse(ir.data(), ir.size(), nullptr,
                        function ? function->c_str() : nullptr, &parsed));
    program.reset(parsed, quantOptDestroyProgram);
  }

  std::vector<uint32_t> getWeightArguments() const {
    size_t count = 0;
    const uint32_t *positions =
        quantOptGetWeightArguments(program.get(), &count);
    return {positions, positions + count};
  }

  const QuantOptProgram *get() const { return program.get(); }

private:
  std::shared_ptr<QuantOptProgram> program;
};

/// Goes up whenever this process may have changed the tuning records.
inline std::atomic<uint64_t> tunings = 0;

inline int getIndex(const nb::object &device) {
  return nb::cast<std::optional<int>>(device.attr("index"))
      .value_or(QUANT_OPT_CPU);
}

/// A program's code for one device. Members expect the GIL.
class Code {
public:
  Code(Program program, int device, std::optional<std::string> target)
      : program(std::move(program)), device(device), target(std::move(target)) {
    get(/*traced=*/false);
  }

  /// For what all of the program's executables have in common.
  const QuantOptExecutable *getAny() const { return variants[0].executable; }

  bool isTraced(QuantOptStage stage) const {
    return currentTrace && stage == QuantOptRun && device != QUANT_OPT_CPU;
  }

  /// Compiles if the records may have changed since the last time.
  const QuantOptExecutable *get(bool traced) {
    Variant &variant = variants[traced ? 1 : 0];
    uint64_t now = device == QUANT_OPT_CPU ? 0 : tunings.load();
    if (variant.executable && variant.tunings == now)
      return variant.executable;
    QuantOptExecutable *executable = nullptr;
    {
      nb::gil_scoped_release release;
      check((traced ? quantOptCompileTraced : quantOptCompile)(
          program.get(), device, target ? target->c_str() : nullptr,
          &executable));
    }
    executables.emplace_back(executable, quantOptDestroyExecutable);
    variant = {executable, now};
    return executable;
  }

private:
  struct Variant {
    const QuantOptExecutable *executable = nullptr;
    uint64_t tunings = 0;
  };

  Program program;
  int device;
  std::optional<std::string> target;
  std::array<Variant, 2> variants;
  /// A captured graph may still hold the kernels of one that was replaced.
  std::vector<std::shared_ptr<QuantOptExecutable>> executables;
};

/// These add their part to the extension.
void defineDeviceFunction(nb::module_ &module);
void defineTuning(nb::module_ &module);

} // namespace quant_opt::python

#endif // QUANT_OPT_PYTHON_NATIVE_CODE_H
