//===- Real.h - Float formulas that emit IR ---------------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_REAL_H
#define QUANT_OPT_SUPPORT_REAL_H

#include "mlir/Dialect/Math/IR/Math.h"
#include "quant-opt/Support/Emit.h"

namespace quant_opt {

/// An f32 in the IR, as `Int` is an integer.
class Real {
public:
  /// Widens or rounds `value`.
  Real(mlir::ImplicitLocOpBuilder &b, mlir::Value value)
      : builder(&b), value(convertFloat(b, value, b.getF32Type())) {}

  static Real constant(mlir::ImplicitLocOpBuilder &b, double number) {
    return {b, floatConstant(b, b.getF32Type(), number)};
  }
  static Real fromBits(mlir::ImplicitLocOpBuilder &b, Int bits) {
    return {b, mlir::arith::BitcastOp::create(b, b.getF32Type(),
                                              mlir::Value(bits))};
  }

  operator mlir::Value() const { return value; }

  Real operator+(auto other) const {
    return apply<mlir::arith::AddFOp>(operand(other));
  }
  Real operator-(auto other) const {
    return apply<mlir::arith::SubFOp>(operand(other));
  }
  Real operator*(auto other) const {
    return apply<mlir::arith::MulFOp>(operand(other));
  }
  Real operator/(auto other) const {
    return apply<mlir::arith::DivFOp>(operand(other));
  }
  Real operator-() const { return apply<mlir::arith::NegFOp>(); }
  Real abs() const { return apply<mlir::math::AbsFOp>(); }
  Real fma(auto factor, auto term) const {
    return apply<mlir::math::FmaOp>(operand(factor), operand(term));
  }
  /// A NaN stays one.
  Real min(auto other) const {
    return apply<mlir::arith::MinimumFOp>(operand(other));
  }
  Real max(auto other) const {
    return apply<mlir::arith::MaximumFOp>(operand(other));
  }

  Int operator<(auto other) const {
    return compare(Predicate::OLT, operand(other));
  }
  Int equals(auto other) const {
    return compare(Predicate::OEQ, operand(other));
  }
  Int isNaN() const { return compare(Predicate::UNO, value); }
  /// This, or `other` where `condition` holds.
  Real unless(Int condition, auto other) const {
    return {*builder, condition.select(operand(other), value)};
  }

  Int getBits() const {
    return {*builder, mlir::arith::BitcastOp::create(
                          *builder, builder->getI32Type(), value)};
  }
  mlir::Value to(mlir::Type type) const {
    return convertFloat(*builder, value, type);
  }

  /// An op whose first operand is this.
  template <typename Op>
  Real apply(auto... arguments) const {
    return {*builder, builder->createOrFold<Op>(value, arguments...)};
  }

private:
  using Predicate = mlir::arith::CmpFPredicate;

  mlir::Value operand(mlir::Value other) const { return Real(*builder, other); }
  mlir::Value operand(double number) const {
    return constant(*builder, number);
  }
  Int compare(Predicate predicate, mlir::Value other) const {
    return {*builder,
            mlir::arith::CmpFOp::create(*builder, predicate, value, other)};
  }

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_REAL_H
