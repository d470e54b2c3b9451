//===- Rounding.cpp - From f32 to narrow numbers --------------------------===//

#include "Rounding.h"

#include "Elements.h"

using namespace mlir;
using namespace quant_opt;

// Adding a large number makes the float unit do the rounding, and leaves the
// count of steps in the sum's low bits. Conversion instructions are slower.

double quant_opt::getLargest(FloatType type) {
  return APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
}

Int quant_opt::roundMagnitude(ImplicitLocOpBuilder &b, Real value,
                              FloatType type, bool towardZero) {
  int64_t mantissa = type.getFPMantissaWidth() - 1;
  int64_t leastNormal =
      127 + APFloat::semanticsMinExponent(type.getFloatSemantics());
  Real magnitude = value.abs().apply<arith::MinNumFOp>(
      Value(Real::constant(b, getLargest(type))));
  // The last place of `large` is one step of the magnitude's binade, and its
  // low bits count the codes that the steps from 0 leave out.
  Int exponent = (magnitude.getBits() >> 23).max(leastNormal);
  Real large = Real::fromBits(
      b, exponent * ((1 << 23) + (1 << mantissa)) +
             (((23 - mantissa) << 23) - (leastNormal << mantissa)));
  Real sum = magnitude + large;
  Int code = sum.getBits() & ((1 << (type.getWidth() - 1)) - 1);
  if (!towardZero)
    return code;
  Real halfStep = Real::fromBits(b, (exponent - (mantissa + 1)) << 23);
  return code - (sum - large - magnitude).equals(halfStep).toI32();
}

Int quant_opt::encodeFloat(ImplicitLocOpBuilder &b, Real value,
                           FloatType type) {
  if (type.getWidth() >= 16)
    return getBits(b, value.to(type));
  // Halfway to the step after 448, the value becomes a NaN.
  Int fits = value.abs() < std::nextafter(464.0F, 512.0F);
  return fits.select(roundMagnitude(b, value, type, false), Int::i32(b, 0x7f)) |
         (value.getBits() >> 24 & 0x80);
}

Int quant_opt::roundToInteger(ImplicitLocOpBuilder &b, Real value, Real low,
                              Real high, bool towardZero) {
  Real large = Real::constant(b, 0x1.8p23);
  value = value.apply<arith::MaxNumFOp>(Value(low))
              .apply<arith::MinNumFOp>(Value(high));
  Real sum = value + large;
  if (towardZero) {
    Real rounded = sum - large;
    sum = sum.unless((rounded.abs() - value.abs()).equals(0.5),
                     sum - (rounded - value) * 2.0);
  }
  return sum.getBits() - large.getBits();
}
