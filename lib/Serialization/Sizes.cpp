//===- Sizes.cpp - Sizes as the runtime's expressions ---------------------===//

#include "Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "quant-opt/Support/RowCount.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quant_opt;
using runtime::Expr;
using Operator = Expr::Op;

Expr sizes::constant(int64_t value) { return {{{Operator::Constant, value}}}; }
static Expr rowCount() { return {{{Operator::Rows}}}; }

Expr sizes::combine(Expr left, Operator op, const Expr &right) {
  llvm::append_range(left.terms, right.terms);
  left.terms.push_back({op});
  return left;
}

Expr sizes::getSize(int64_t size) {
  if (size >= 0)
    return constant(size);
  return size == runtime::kRows
             ? rowCount()
             : combine(rowCount(), Operator::CeilDiv, constant(-size));
}

Expr sizes::countElements(ArrayRef<int64_t> shape) {
  Expr count = constant(1);
  for (int64_t size : shape)
    count = combine(count, Operator::Mul, getSize(size));
  return count;
}

FailureOr<Expr> sizes::translate(Value value) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return constant(*known);
  Operation *op = value.getDefiningOp();
  using Result = std::optional<Operator>;
  Result kind = !op ? Result()
                    : TypeSwitch<Operation *, Result>(op)
                          .Case([](arith::AddIOp) { return Operator::Add; })
                          .Case([](arith::SubIOp) { return Operator::Sub; })
                          .Case([](arith::MulIOp) { return Operator::Mul; })
                          .Case<arith::CeilDivUIOp, arith::DivUIOp>(
                              [](auto) { return Operator::CeilDiv; })
                          .Case<arith::MinSIOp, arith::MinUIOp>(
                              [](auto) { return Operator::Min; })
                          .Case<arith::MaxSIOp, arith::MaxUIOp>(
                              [](auto) { return Operator::Max; })
                          .Default(Result());
  if (!kind) {
    if (std::optional<int64_t> divisor = getRowDivisor(value))
      return getSize(*divisor * runtime::kRows);
    return emitError(value.getLoc(),
                     "expected a size that follows from the row count");
  }
  FailureOr<Expr> left = translate(op->getOperand(0));
  FailureOr<Expr> right = translate(op->getOperand(1));
  if (failed(left) || failed(right))
    return failure();
  if (!isa<arith::DivUIOp>(op))
    return combine(*left, *kind, *right);
  // floor(a / b) = ceil((a + 1) / b) - 1
  Expr next = combine(*left, Operator::Add, constant(1));
  return combine(combine(next, *kind, *right), Operator::Sub, constant(1));
}
