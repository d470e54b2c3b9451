//===- Errors.h - Errors of the C API as exceptions -------------*- C++ -*-===//

#ifndef QUANT_OPT_PYTHON_NATIVE_ERRORS_H
#define QUANT_OPT_PYTHON_NATIVE_ERRORS_H

#include "quant-opt-c/QuantOpt.h"

#include <memory>
#include <stdexcept>

namespace quant_opt::python {

struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws what nanobind turns into a ValueError, a CompileError or a
/// RuntimeError. Does not need the GIL.
inline void check(QuantOptError *error) {
  if (!error)
    return;
  std::unique_ptr<QuantOptError, void (*)(QuantOptError *)> owner(
      error, quantOptDestroyError);
  const char *message = quantOptGetErrorMessage(error);
  switch (quantOptGetErrorKind(error)) {
  case QuantOptErrorArgument:
    throw std::invalid_argument(message);
  case QuantOptErrorCompile:
    throw CompileError(message);
  default:
    throw std::runtime_error(message);
  }
}

} // namespace quant_opt::python

#endif // QUANT_OPT_PYTHON_NATIVE_ERRORS_H
