//===- Passes.h - Passes on kernels -----------------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_PASSES_H
#define QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"

namespace quant_opt::kernel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"

} // namespace quant_opt::kernel

#endif // QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_PASSES_H
