//===- Passes.h - Lowerings between dialects --------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_PASSES_H
#define QUANT_OPT_CONVERSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/Pass.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/Conversion/Passes.h.inc"

/// Lets upstream's bufferization take the ops that have no form on buffers, by
/// way of their definitions in linalg.
void registerDecomposingModels(mlir::DialectRegistry &registry);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_PASSES_H
