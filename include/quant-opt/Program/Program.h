//===- Program.h - From IR text to executables ------------------*- C++ -*-===//

#ifndef QUANT_OPT_PROGRAM_PROGRAM_H
#define QUANT_OPT_PROGRAM_PROGRAM_H

#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Device.h"
#include "quant-opt/Runtime/Executable.h"

#include <functional>

namespace mlir {
class ModuleOp;
namespace func {
class FuncOp;
} // namespace func
} // namespace mlir

namespace quant_opt {

struct GpuOptions;

/// Parses `text` in a context of its own, and hands it to `action`. If either
/// fails, throws a runtime::Error with the diagnostics.
void withModule(const std::string &text, const std::string &sourceName,
                bool usesThreads,
                const std::function<bool(mlir::ModuleOp)> &action);

/// One function of a source text, not yet compiled for any device. Members may
/// be called from several threads at once, and throw a runtime::Error.
class Program {
public:
  /// Parses and verifies `text`, which diagnostics call `sourceName`. An empty
  /// `function` selects the only public one.
  Program(std::string text, std::string sourceName, std::string function);

  const std::string &getFunctionName() const { return function; }

  /// The positions of the arguments that `ext::isWeightArgument` holds for.
  std::span<const uint32_t> getWeightArguments() const {
    return weightArguments;
  }

  std::unique_ptr<runtime::Executable> compileForCpu() const;

  /// Goes through the disk cache, and follows the tuning records. `target` is
  /// as for `chooseTarget`. Code for a `trace` takes the same prepared weights
  /// as code without.
  std::unique_ptr<runtime::Executable>
  compileForGpu(const runtime::Device &device, const std::string &target,
                bool trace = false) const;

  /// Needs no GPU, and follows no tuning record.
  runtime::Module compileModule(const GpuOptions &options) const;

  /// Hands `action` a fresh copy of the function, in a module that has only
  /// what it refers to. If `action` returns false, throws its diagnostics.
  void
  withFunction(const std::function<bool(mlir::func::FuncOp)> &action) const;

  /// As `withFunction`, for its module after `fuseForGpu`.
  void withFused(const GpuOptions &options,
                 const std::function<bool(mlir::ModuleOp)> &action) const;

private:
  std::vector<std::string> listProblems(const GpuOptions &options) const;

  std::string text;
  std::string sourceName;
  std::string function;
  std::vector<uint32_t> weightArguments;
  /// Where those two go once there is code for a GPU, unless they came from it.
  std::optional<runtime::CacheEntry> unstored;
};

} // namespace quant_opt

#endif // QUANT_OPT_PROGRAM_PROGRAM_H
