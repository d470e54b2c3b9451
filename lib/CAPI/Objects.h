//===- Objects.h - What both halves of the C API share ----------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_CAPI_OBJECTS_H
#define QUANT_OPT_LIB_CAPI_OBJECTS_H

#include "quant-opt-c/QuantOpt.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Executable.h"

#include <memory>

struct QuantOptExecutable {
  std::unique_ptr<quant_opt::runtime::Executable> code;
};

namespace quant_opt::capi {

/// The exception that is being handled, as an error for the caller.
QuantOptError *translateException() noexcept;

template <typename Action>
QuantOptError *guard(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return translateException();
  }
}

template <typename T>
T *nonNull(T *pointer, const char *name) {
  if (!pointer)
    throw runtime::Error(QuantOptErrorArgument, "expected a pointer for `",
                         name, "`, got null");
  return pointer;
}

} // namespace quant_opt::capi

#endif // QUANT_OPT_LIB_CAPI_OBJECTS_H
