//===- Candidates.h - A function with other plans ---------------*- C++ -*-===//

#ifndef QUANT_OPT_TUNING_CANDIDATES_H
#define QUANT_OPT_TUNING_CANDIDATES_H

#include "quant-opt/Dialect/QuantExt/Transforms/Plans.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Program/Program.h"
#include "quant-opt/Serialization/KernelCache.h"

namespace quant_opt::tuning {

/// Compiles a program for one row count at a time. The kernels keep their
/// dynamic rows, so they are the very ones that will run, and none is assembled
/// twice. Members may be called from several threads at once.
class Candidates {
public:
  Candidates(const Program &program, GpuOptions options, int64_t fewestRows);

  /// The default for the fewest rows. No other module can prepare weights, but
  /// they all take this one's.
  const runtime::Module &getPreparer() const { return preparer; }

  /// The relative error by which two plans' results may differ.
  double getTolerance() const { return tolerance; }

  struct Base {
    int64_t rows;
    /// The default, whatever has been recorded.
    runtime::Module module;
    std::vector<ext::Alternatives> launches;
    std::string source;
  };
  Base compileDefault(int64_t rows, size_t count);

  /// Throws a runtime::Error if one of the `plans` fails, or spills.
  runtime::Module compile(const Base &base, const ext::Plans &plans);

private:
  GpuOptions options;
  KernelCache kernels{/*usesDisk=*/false};
  /// The fused module, with initializers that do nothing.
  std::string source;
  runtime::Module preparer;
  double tolerance = 0;
};

} // namespace quant_opt::tuning

#endif // QUANT_OPT_TUNING_CANDIDATES_H
