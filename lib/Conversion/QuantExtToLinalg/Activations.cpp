//===- Activations.cpp - Gates and norms ----------------------------------===//

#include "Definitions.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"

#include <numbers>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// A GPU's own exponential and reciprocal are within a few units of f32's last
/// place.
static constexpr auto kApproximate = arith::FastMathFlags::afn;

static Real sigmoid(ImplicitLocOpBuilder &b, Real x) {
  Real denominator = (-x).apply<math::ExpOp>(kApproximate) + 1.0;
  return Real::constant(b, 1).apply<arith::DivFOp>(Value(denominator),
                                                   kApproximate);
}

static Real activate(ImplicitLocOpBuilder &b, Activation activation, Real x) {
  using namespace std::numbers;
  switch (activation) {
  case Activation::Silu:
    return x * sigmoid(b, x);
  case Activation::Gelu:
    return x * 0.5 * ((x * (1 / sqrt2)).apply<math::ErfOp>(kApproximate) + 1.0);
  case Activation::GeluTanh:
    // (1 + tanh(u)) / 2 = sigmoid(2u)
    return x *
           sigmoid(b, (x * x * 0.044715 + 1.0) * x * (2 * sqrt2 * inv_sqrtpi));
  case Activation::Sigmoid:
    return sigmoid(b, x);
  }
  llvm_unreachable("all activations are handled");
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, GateOp op) {
  AffineMap each = b.getMultiDimIdentityMap(2), gates = each;
  if (op.getGate().getType().getShape() != op.getType().getShape())
    gates = each.dropResult(1).insertResult(b.getAffineConstantExpr(0), 1);
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), op.getValue()),
      op.getType().getElementType());
  return buildGeneric(b, {op.getGate(), op.getValue()}, empty,
                      {gates, each, each},
                      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                        Real gate(b, elements[0]), value(b, elements[1]);
                        if (op.getLimit()) {
                          double limit = op.getLimit()->convertToDouble();
                          gate = gate.min(limit);
                          value = value.min(limit).max(-limit);
                        }
                        return (activate(b, op.getActivation(), gate) * value)
                            .to(op.getType().getElementType());
                      });
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, RmsNormOp op) {
  Value input = op.getInput();
  ArrayRef<int64_t> shape = op.getType().getShape();
  Value squares = accumulate(
      b, getEmpty(b, RankedTensorType::get(shape[0], b.getF32Type()), input),
      Real::constant(b, 0), b.getIndexAttr(shape[1]),
      [&](auto &b, ArrayRef<Int> at, Value sofar) {
        Real x(b, getElement(b, input, at));
        return x * x + sofar;
      });
  AffineMap each = b.getMultiDimIdentityMap(2);
  return buildGeneric(
      b, {input, squares, op.getWeight()}, getEmpty(b, op.getType(), input),
      {each, each.getSubMap(0), each.getSubMap(1), each},
      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
        Real mean = Real(b, elements[1]) * (1 / static_cast<double>(shape[1]));
        Real factor =
            (mean + op.getEpsilon().convertToDouble()).apply<math::RsqrtOp>();
        return (factor * elements[0] * elements[2])
            .to(op.getType().getElementType());
      });
}
