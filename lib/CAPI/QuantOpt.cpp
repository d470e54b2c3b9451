//===- QuantOpt.cpp - The C API -------------------------------------------===//

#include "quant-opt-c/QuantOpt.h"
#include "quant-opt/Program/Program.h"
#include "quant-opt/Program/Records.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Shapes.h"
#include "quant-opt/Runtime/Trace.h"
#include "quant-opt/Tuning/Tuner.h"

#include <algorithm>

using namespace quant_opt;
using namespace quant_opt::runtime;

struct QuantOptError {
  QuantOptErrorKind kind;
  std::string message;
};

struct QuantOptProgram : Program {
  using Program::Program;
};

struct QuantOptExecutable {
  std::unique_ptr<Executable> code;
};

struct QuantOptTrace : Trace {};

namespace {

/// Needs no memory to report.
QuantOptError *getOutOfMemory() {
  static QuantOptError error{QuantOptErrorSystem, "out of memory"};
  return &error;
}

QuantOptError *makeError(QuantOptErrorKind kind, const char *message) noexcept {
  try {
    return new QuantOptError{kind, message};
  } catch (const std::bad_alloc &) {
    return getOutOfMemory();
  }
}

template <typename Action>
QuantOptError *guard(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Error &error) {
    return makeError(error.getKind(), error.what());
  } catch (const std::bad_alloc &) {
    return getOutOfMemory();
  } catch (const std::exception &error) {
    return makeError(QuantOptErrorSystem, error.what());
  }
}

template <typename T>
T *nonNull(T *pointer, const char *name) {
  if (!pointer)
    throw Error(QuantOptErrorArgument, "expected a pointer for `", name,
                "`, got null");
  return pointer;
}

QuantOptType getType(std::span<const TensorType> types, size_t index) {
  return index < types.size() ? getView(types[index]) : QuantOptType{};
}

} // namespace

QuantOptErrorKind quantOptGetErrorKind(const QuantOptError *error) {
  return error->kind;
}

const char *quantOptGetErrorMessage(const QuantOptError *error) {
  return error->message.c_str();
}

void quantOptDestroyError(QuantOptError *error) {
  if (error != getOutOfMemory())
    delete error;
}

QuantOptError *quantOptParse(const char *ir, size_t size,
                             const char *sourceName, const char *function,
                             QuantOptProgram **program) {
  return guard([&] {
    *nonNull(program, "program") = nullptr;
    *program = new QuantOptProgram({nonNull(ir, "ir"), size},
                                   sourceName ? sourceName : "<ir>",
                                   function ? function : "");
  });
}

void quantOptDestroyProgram(QuantOptProgram *program) { delete program; }

const uint32_t *quantOptGetWeightArguments(const QuantOptProgram *program,
                                           size_t *count) {
  *count = program->getWeightArguments().size();
  return program->getWeightArguments().data();
}

QuantOptError *quantOptCompile(const QuantOptProgram *program, int device,
                               const char *target,
                               QuantOptExecutable **executable) {
  return guard([&] {
    *nonNull(executable, "executable") = nullptr;
    nonNull(program, "program");
    *executable = new QuantOptExecutable{
        device == QUANT_OPT_CPU
            ? program->compileForCpu()
            : program->compileForGpu(Device(device), target ? target : "")};
  });
}

QuantOptError *quantOptLoad(const void *module, size_t size,
                            const char *function, int device,
                            QuantOptExecutable **executable) {
  return guard([&] {
    *nonNull(executable, "executable") = nullptr;
    Module loaded = deserialize(
        {static_cast<const uint8_t *>(nonNull(module, "module")), size});
    *executable = new QuantOptExecutable{
        loadOnGpu(loaded, function ? function : "", Device(device))};
  });
}

void quantOptDestroyExecutable(QuantOptExecutable *executable) {
  delete executable;
}

size_t quantOptCountArguments(const QuantOptExecutable *executable) {
  return executable->code->getFunction().arguments.size();
}

QuantOptType quantOptGetArgumentType(const QuantOptExecutable *executable,
                                     size_t index) {
  return getType(executable->code->getFunction().arguments, index);
}

size_t quantOptCountOutputs(const QuantOptExecutable *executable,
                            QuantOptStage stage) {
  return executable->code->getOutputs(stage).size();
}

QuantOptType quantOptGetOutputType(const QuantOptExecutable *executable,
                                   QuantOptStage stage, size_t index) {
  return getType(executable->code->getOutputs(stage), index);
}

bool quantOptReadsArgument(const QuantOptExecutable *executable,
                           QuantOptStage stage, size_t index) {
  return std::ranges::count(executable->code->getReadArguments(stage), index) !=
         0;
}

QuantOptError *quantOptMeasure(const QuantOptExecutable *executable,
                               QuantOptStage stage, QuantOptTensors arguments,
                               int64_t *rows, size_t *workspaceBytes) {
  return guard([&] {
    const Executable &code = *nonNull(executable, "executable")->code;
    *nonNull(rows, "rows") = code.countRows(stage, arguments);
    *nonNull(workspaceBytes, "workspaceBytes") =
        code.getWorkspaceBytes(stage, *rows);
  });
}

QuantOptError *quantOptLaunch(const QuantOptExecutable *executable,
                              QuantOptStage stage, const QuantOptCall *call) {
  return guard([&] {
    nonNull(executable, "executable")
        ->code->launch(stage, *nonNull(call, "call"));
  });
}

QuantOptError *quantOptWaitForWeights(const QuantOptExecutable *executable,
                                      void *stream, bool *complete) {
  return guard([&] {
    *nonNull(complete, "complete") =
        nonNull(executable, "executable")->code->tryToWait(stream);
  });
}

QuantOptError *quantOptCreateTrace(QuantOptTrace **trace) {
  return guard([&] {
    *nonNull(trace, "trace") = nullptr;
    *trace = new QuantOptTrace;
  });
}

void quantOptDestroyTrace(QuantOptTrace *trace) { delete trace; }

QuantOptError *quantOptCompileTraced(const QuantOptProgram *program, int device,
                                     const char *target,
                                     QuantOptExecutable **executable) {
  return guard([&] {
    *nonNull(executable, "executable") = nullptr;
    *executable = new QuantOptExecutable{
        nonNull(program, "program")
            ->compileForGpu(Device(device), target ? target : "",
                            /*trace=*/true)};
  });
}

QuantOptError *quantOptRunTraced(const QuantOptExecutable *executable,
                                 const QuantOptCall *call,
                                 QuantOptTrace *trace) {
  return guard([&] {
    nonNull(executable, "executable")
        ->code->launch(QuantOptRun, *nonNull(call, "call"),
                       nonNull(trace, "trace"));
  });
}

QuantOptError *quantOptDescribeTrace(const QuantOptTrace *trace, bool json,
                                     QuantOptWrite write, void *context) {
  return guard([&] {
    nonNull(trace, "trace");
    nonNull(write, "write")(
        (json ? trace->getJson() : trace->getSummary()).c_str(), context);
  });
}

QuantOptTuning quantOptGetDefaultTuning() { return kDefaultTuning; }

QuantOptError *quantOptTune(const QuantOptProgram *program, int device,
                            const QuantOptTuning *tuning, QuantOptWrite write) {
  return guard([&] {
    if (device == QUANT_OPT_CPU)
      throw Error(QuantOptErrorArgument, "expected a GPU to tune on");
    std::string json = tune(*nonNull(program, "program"), Device(device),
                            *nonNull(tuning, "tuning"));
    if (write)
      write(json.c_str(), tuning->context);
  });
}

QuantOptError *quantOptClearTuning() { return guard(Records::clear); }
