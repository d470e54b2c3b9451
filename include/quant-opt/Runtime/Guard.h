//===- Guard.h - Native kernels only once proven ----------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_GUARD_H
#define QUANT_OPT_RUNTIME_GUARD_H

#include "quant-opt/Runtime/Device.h"
#include "quant-opt/Runtime/Executable.h"

namespace quant_opt::runtime {

/// Runs a guard's `check` on a stream of its own, and tells whether every byte
/// of its results is 1.
bool passes(const Executable &check, const Device &device);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_GUARD_H
