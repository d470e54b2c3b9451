//===- Emit.h - Small pieces of IR ------------------------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_EMIT_H
#define QUANT_OPT_SUPPORT_EMIT_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt {

/// Runs what `body` emits only where `condition` holds.
inline void emitIf(mlir::ImplicitLocOpBuilder &b, mlir::Value condition,
                   llvm::function_ref<void()> body) {
  if (mlir::matchPattern(condition, mlir::m_One()))
    return body();
  auto branch = mlir::scf::IfOp::create(b, condition, /*withElseRegion=*/false);
  mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  body();
}

/// Rounds a float, or a vector of them, to the nearest values of `element`.
inline mlir::Value convertFloat(mlir::ImplicitLocOpBuilder &b,
                                mlir::Value value, mlir::Type element) {
  mlir::Type from = mlir::getElementTypeOrSelf(value);
  if (from == element)
    return value;
  mlir::Type type = element;
  if (auto vector = llvm::dyn_cast<mlir::VectorType>(value.getType()))
    type = vector.clone(element);
  if (from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return mlir::arith::ExtFOp::create(b, type, value);
  if (from.getIntOrFloatBitWidth() > element.getIntOrFloatBitWidth())
    return mlir::arith::TruncFOp::create(b, type, value);
  return convertFloat(b, convertFloat(b, value, b.getF32Type()), element);
}

/// The f32 that an E8M0 `exponent`, given as an i32, stands for.
inline mlir::Value decodePower(mlir::ImplicitLocOpBuilder &b, Int exponent) {
  // The smallest is subnormal, and the largest is NaN.
  Int bits = (exponent << 23).max(1 << 22);
  return mlir::arith::BitcastOp::create(
      b, b.getF32Type(), exponent.equals(255).select(bits | 1 << 22, bits));
}

/// A float, or a vector of equal ones.
inline mlir::Value floatConstant(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                                 double number) {
  mlir::TypedAttr value =
      b.getFloatAttr(mlir::getElementTypeOrSelf(type), number);
  if (auto vector = llvm::dyn_cast<mlir::VectorType>(type))
    value = mlir::DenseElementsAttr::get(vector, value);
  return mlir::arith::ConstantOp::create(b, value);
}

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_EMIT_H
