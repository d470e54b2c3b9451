//===- ExpandNarrowFloats.cpp - Conversions of 8-bit floats ---------------===//

#include "Elements.h"
#include "Rounding.h"
#include "quant-opt/Conversion/Passes.h"

namespace quant_opt {
#define GEN_PASS_DEF_EXPANDNARROWFLOATSPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

static Value widen(ImplicitLocOpBuilder &b, Value value) {
  if (isa<Float4E2M1FNType, Float8E4M3FNType, Float8E8M0FNUType>(
          value.getType()))
    return decodeBits(b, getBits(b, value), value.getType());
  return value;
}

/// As in upstream's expansions, FP4 saturates and E8M0 keeps the exponent.
static Value narrow(ImplicitLocOpBuilder &b, Real value, Type type) {
  auto to = cast<FloatType>(type);
  if (isa<Float8E8M0FNUType>(to))
    return fromBits(b, value.getBits() >> 23, to);
  if (isa<Float4E2M1FNType>(to))
    return fromBits(b,
                    roundMagnitude(b, value, to, /*towardZero=*/false) |
                        (value.getBits() >> 28 & 8),
                    to);
  return isa<Float8E4M3FNType>(to) ? fromBits(b, encodeFloat(b, value, to), to)
                                   : value.to(to);
}

/// What replaces `op`, or null if it can stay.
static Value expand(ImplicitLocOpBuilder &b, Operation *op) {
  Value source = op->getOperand(0);
  Type from = source.getType(), to = op->getResult(0).getType();
  auto isNarrow =
      llvm::IsaPred<Float4E2M1FNType, Float8E4M3FNType, Float8E8M0FNUType>;
  if (isa<arith::ExtFOp>(op))
    return isNarrow(from) ? convertFloat(b, widen(b, source), to) : nullptr;
  auto mode = op->getAttrOfType<arith::RoundingModeAttr>("roundingmode");
  if (!isa<FloatType>(from) || from.isF64() ||
      (mode && (mode.getValue() != arith::RoundingMode::to_nearest_even ||
                isa<Float8E8M0FNUType>(to))))
    return nullptr;
  if (isa<arith::TruncFOp>(op))
    return isNarrow(to) ? narrow(b, {b, widen(b, source)}, to) : nullptr;

  Value scale = op->getOperand(1);
  if (scale.getType().getIntOrFloatBitWidth() >= 16)
    scale = narrow(b, {b, scale}, b.getType<Float8E8M0FNUType>());
  if (!isa<Float8E8M0FNUType>(scale.getType()))
    return nullptr;
  Real value(b, widen(b, source)), power(b, widen(b, scale));
  return narrow(
      b, isa<arith::ScalingExtFOp>(op) ? value * power : value / power, to);
}

static void expandConversion(Operation *op) {
  if (!isa<arith::ExtFOp, arith::ScalingExtFOp, arith::ScalingTruncFOp,
           arith::TruncFOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (Value replacement = expand(b, op))
    IRRewriter(b).replaceOp(op, replacement);
}

namespace {

struct ExpandNarrowFloats
    : quant_opt::impl::ExpandNarrowFloatsPassBase<ExpandNarrowFloats> {
  void runOnOperation() override { getOperation().walk(expandConversion); }
};

} // namespace
