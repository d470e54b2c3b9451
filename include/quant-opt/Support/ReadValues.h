//===- ReadValues.h - What an op reads --------------------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_READVALUES_H
#define QUANT_OPT_SUPPORT_READVALUES_H

#include "mlir/Transforms/RegionUtils.h"

namespace quant_opt {

/// The operands of `op`, then what its regions take from outside.
inline llvm::SetVector<mlir::Value> getReadValues(mlir::Operation *op) {
  llvm::SetVector<mlir::Value> values(op->operand_begin(), op->operand_end());
  mlir::getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_READVALUES_H
