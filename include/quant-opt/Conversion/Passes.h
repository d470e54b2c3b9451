//===- Passes.h - Lowerings between dialects --------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_PASSES_H
#define QUANT_OPT_CONVERSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/Pass.h"

namespace quant_opt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/Conversion/Passes.h.inc"

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_PASSES_H
