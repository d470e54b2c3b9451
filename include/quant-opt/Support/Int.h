//===- Int.h - Integer IR written as formulas -------------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_INT_H
#define QUANT_OPT_SUPPORT_INT_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace quant_opt {

/// A non-negative integer or index in the IR. Its operators emit folded `arith`
/// ops at the builder's current position, so that address arithmetic reads as
/// a formula. A plain number takes the other operand's type.
class Int {
public:
  Int(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  static Int constant(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                      int64_t number) {
    return {b,
            mlir::arith::ConstantOp::create(b, b.getIntegerAttr(type, number))};
  }
  static Int i32(mlir::ImplicitLocOpBuilder &b, int64_t number) {
    return constant(b, b.getI32Type(), static_cast<int32_t>(number));
  }
  static Int index(mlir::ImplicitLocOpBuilder &b, int64_t number) {
    return constant(b, b.getIndexType(), number);
  }

  operator mlir::Value() const { return value; }

  Int operator+(auto other) const { return exact<mlir::arith::AddIOp>(other); }
  Int operator-(auto other) const { return exact<mlir::arith::SubIOp>(other); }
  Int operator*(auto other) const { return exact<mlir::arith::MulIOp>(other); }
  Int operator/(auto other) const { return emit<mlir::arith::DivUIOp>(other); }
  Int operator%(auto other) const { return emit<mlir::arith::RemUIOp>(other); }
  Int operator&(auto other) const { return emit<mlir::arith::AndIOp>(other); }
  Int operator|(auto other) const { return emit<mlir::arith::OrIOp>(other); }
  Int operator^(auto other) const { return emit<mlir::arith::XOrIOp>(other); }
  Int operator<<(auto other) const { return emit<mlir::arith::ShLIOp>(other); }
  Int operator>>(auto other) const { return emit<mlir::arith::ShRUIOp>(other); }
  Int min(auto other) const { return emit<mlir::arith::MinUIOp>(other); }
  Int max(auto other) const { return emit<mlir::arith::MaxUIOp>(other); }
  Int ceilDiv(int64_t divisor) const {
    return (*this + (divisor - 1)) / divisor;
  }

  Int operator<(auto other) const { return compare(Predicate::ult, other); }
  Int equals(auto other) const { return compare(Predicate::eq, other); }
  Int differs(auto other) const { return compare(Predicate::ne, other); }

  /// This is the condition.
  Int select(mlir::Value ifTrue, mlir::Value ifFalse) const {
    return create<mlir::arith::SelectOp>(value, ifTrue, ifFalse);
  }

  /// Zero-extends or truncates.
  Int to(mlir::Type type) const {
    using namespace mlir::arith;
    mlir::Type from = value.getType();
    if (from == type)
      return *this;
    if (from.isIndex() || type.isIndex())
      return create<IndexCastUIOp>(type, value);
    if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
      return create<ExtUIOp>(type, value);
    return create<TruncIOp>(type, value);
  }
  Int toI32() const { return to(builder->getI32Type()); }
  Int toIndex() const { return to(builder->getIndexType()); }

private:
  using Predicate = mlir::arith::CmpIPredicate;

  mlir::Value operand(mlir::Value other) const { return other; }
  mlir::Value operand(int64_t number) const {
    return constant(*builder, value.getType(), number);
  }

  template <typename Op>
  Int create(auto... arguments) const {
    return {*builder, builder->createOrFold<Op>(arguments...)};
  }
  template <typename Op>
  Int emit(auto other) const {
    return create<Op>(value, operand(other));
  }
  /// The promise not to overflow lets constants fold into addressing modes.
  template <typename Op>
  Int exact(auto other) const {
    return create<Op>(value, operand(other),
                      mlir::arith::IntegerOverflowFlags::nsw);
  }
  Int compare(Predicate predicate, auto other) const {
    return create<mlir::arith::CmpIOp>(predicate, value, operand(other));
  }

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_INT_H
