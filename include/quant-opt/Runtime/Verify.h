//===- Verify.h - What makes a module safe to launch ------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_VERIFY_H
#define QUANT_OPT_RUNTIME_VERIFY_H

#include "quant-opt/Runtime/Module.h"

namespace quant_opt::runtime {

/// CUDA passes a kernel 4 KiB of parameters, which bounds both counts.
inline constexpr size_t kMaxParameters = 512;
inline constexpr size_t kMaxTensorMaps = 32;
inline constexpr size_t kMaxTensorMapRank = 5;

/// Throws an Error unless every index, expression, type and image in `module`
/// is sound and within limits, each launch fits its kernel, and the two plans
/// of each function fit its arguments.
void verify(const Module &module);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_VERIFY_H
