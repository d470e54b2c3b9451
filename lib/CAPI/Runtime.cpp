//===- Runtime.cpp - The half of the C API that needs no MLIR -------------===//

#include "Objects.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Shapes.h"
#include "quant-opt/Runtime/Trace.h"

#include <algorithm>

using namespace quant_opt::capi;
using namespace quant_opt::runtime;

struct QuantOptError {
  QuantOptErrorKind kind;
  std::string message;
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

QuantOptType getType(std::span<const TensorType> types, size_t index) {
  return index < types.size() ? getView(types[index]) : QuantOptType{};
}

std::span<const TensorType> getArguments(const QuantOptExecutable *executable) {
  if (!executable)
    return {};
  return executable->code->getFunction().arguments;
}

std::span<const TensorType> getOutputs(const QuantOptExecutable *executable,
                                       QuantOptStage stage) {
  if (!executable)
    return {};
  return executable->code->getOutputs(stage);
}

} // namespace

QuantOptError *quant_opt::capi::translateException() noexcept {
  try {
    throw;
  } catch (const Error &error) {
    return makeError(error.getKind(), error.what());
  } catch (const std::bad_alloc &) {
    return getOutOfMemory();
  } catch (const std::exception &error) {
    return makeError(QuantOptErrorSystem, error.what());
  } catch (...) {
    return makeError(QuantOptErrorSystem, "a callback threw an exception");
  }
}

QuantOptErrorKind quantOptGetErrorKind(const QuantOptError *error) {
  return error ? error->kind : QuantOptErrorKind{};
}

const char *quantOptGetErrorMessage(const QuantOptError *error) {
  return error ? error->message.c_str() : "";
}

void quantOptDestroyError(QuantOptError *error) {
  if (error != getOutOfMemory())
    delete error;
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
  return getArguments(executable).size();
}

QuantOptType quantOptGetArgumentType(const QuantOptExecutable *executable,
                                     size_t index) {
  return getType(getArguments(executable), index);
}

size_t quantOptCountOutputs(const QuantOptExecutable *executable,
                            QuantOptStage stage) {
  return getOutputs(executable, stage).size();
}

QuantOptType quantOptGetOutputType(const QuantOptExecutable *executable,
                                   QuantOptStage stage, size_t index) {
  return getType(getOutputs(executable, stage), index);
}

bool quantOptReadsArgument(const QuantOptExecutable *executable,
                           QuantOptStage stage, size_t index) {
  return executable &&
         std::ranges::count(executable->code->getReadArguments(stage), index) !=
             0;
}

QuantOptError *quantOptGetByteSize(QuantOptType type, int64_t rows,
                                   size_t *bytes) {
  return guard([&] {
    if (type.element < QuantOptF16 || type.element > QuantOptF8E8M0FNU ||
        rows < 0 || rows > kMaxRows)
      throw Error(QuantOptErrorArgument, "expected an element type and 0 to ",
                  kMaxRows, " rows, got type ", +type.element, " and ", rows,
                  " rows");
    const int64_t *shape = type.rank ? nonNull(type.shape, "shape") : nullptr;
    TensorType own{static_cast<ElementType>(type.element),
                   {shape, shape + type.rank}};
    for (int64_t size : own.shape)
      if (size < kMaxRows * kRows)
        throw Error(QuantOptErrorArgument, "expected a dimension, got ", size);
    *nonNull(bytes, "bytes") = getByteSize(own, rows);
  });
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
