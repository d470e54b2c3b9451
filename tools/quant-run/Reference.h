//===- Reference.h - The same function in f64 -------------------*- C++ -*-===//

#ifndef QUANT_OPT_TOOLS_QUANT_RUN_REFERENCE_H
#define QUANT_OPT_TOOLS_QUANT_RUN_REFERENCE_H

#include "quant-opt/Program/Program.h"
#include "quant-opt/Run/HostTensor.h"

namespace quant_opt::run {

struct Reference {
  std::vector<HostTensor> results;
  /// The relative error to allow, given the function's least precise float
  /// type.
  double tolerance = 0;
};

/// Runs the program's decomposition on the CPU, with f16, bf16 and f32 widened
/// to f64 throughout.
Reference evaluateReference(const Program &program,
                            std::span<const HostTensor> inputs);

/// The L2 norm of the difference over that of `expected`; NaN if either holds a
/// NaN or an infinity. Integers give 0 if all are equal, and else infinity.
double getRelativeError(const HostTensor &actual, const HostTensor &expected);

} // namespace quant_opt::run

#endif // QUANT_OPT_TOOLS_QUANT_RUN_REFERENCE_H
