//===- Passes.h - Passes on tensors -----------------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PASSES_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt::ext {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"

void registerShapeModels(mlir::DialectRegistry &registry);
void registerTilingModels(mlir::DialectRegistry &registry);
void registerBufferizationModels(mlir::DialectRegistry &registry);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PASSES_H
