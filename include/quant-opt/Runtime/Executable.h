//===- Executable.h - A function on one device ------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_EXECUTABLE_H
#define QUANT_OPT_RUNTIME_EXECUTABLE_H

#include "quant-opt-c/Types.h"
#include "quant-opt/Runtime/Module.h"

#include <span>
#include <string_view>

namespace quant_opt::runtime {

class Trace;

/// Compiled code for one function. All members are safe to call from several
/// threads at once, and report failure by throwing an Error.
class Executable {
public:
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;
  virtual ~Executable() = default;

  const Function &getFunction() const { return function; }

  /// The types of what `stage` writes: prepared weights or results.
  std::span<const TensorType> getOutputs(QuantOptStage stage) const;

  /// The positions of the arguments that `stage` reads.
  std::span<const uint32_t> getReadArguments(QuantOptStage stage) const;

  /// Checks the arguments and returns the row count that they agree on, or 1 if
  /// none has a dynamic dimension.
  int64_t countRows(QuantOptStage stage, QuantOptTensors arguments) const;

  /// Checks the arguments, any of which may be left out.
  void checkGiven(QuantOptTensors arguments) const;

  virtual size_t getWorkspaceBytes(QuantOptStage stage, int64_t rows) const {
    return 0;
  }

  /// Checks all of `call`, then runs the stage or, on a GPU, enqueues it. Code
  /// that was compiled for tracing needs a `trace`; other code ignores it.
  void launch(QuantOptStage stage, const QuantOptCall &call,
              Trace *trace = nullptr) const;

  /// Waits for the work in `stream` and returns true, unless the stream is
  /// being captured.
  virtual bool tryToWait(void *stream) const { return true; }

protected:
  explicit Executable(Function function) : function(std::move(function)) {}

private:
  /// Receives only checked calls that have something to write.
  virtual void launchChecked(QuantOptStage stage, const QuantOptCall &call,
                             int64_t rows, Trace *trace) const = 0;

  Function function;
};

/// The position of `name` among `names`. An empty name selects the only one.
size_t selectFunction(std::span<const std::string> names,
                      std::string_view name);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_EXECUTABLE_H
