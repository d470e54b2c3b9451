//===- Quantize.cpp - From floats to codes and scales ---------------------===//

#include "Definitions.h"
#include "Elements.h"
#include "Rounding.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

namespace {
enum class Extreme : uint8_t { Magnitude, High, Low };
} // namespace

/// The extreme of 0 and of each `length` elements along `axis`, in f32.
static Value reduceAlong(ImplicitLocOpBuilder &b, Value values, unsigned axis,
                         int64_t length, Extreme extreme) {
  auto type = cast<RankedTensorType>(values.getType());
  int64_t size = type.getDimSize(axis);
  SmallVector<int64_t> shape(type.getShape());
  shape[axis] = countBlocks(size, length);
  Value reduced = accumulate(
      b, getEmpty(b, RankedTensorType::get(shape, b.getF32Type()), values),
      Real::constant(b, 0), b.getIndexAttr(std::min(length, size)),
      [&](auto &b, ArrayRef<Int> at, Value sofar) {
        SmallVector<Int, 2> source(at.drop_back());
        source[axis] = (at[axis] * length + at.back()).min(size - 1);
        Real value(b, getElement(b, values, source));
        if (extreme == Extreme::Low)
          return value.min(sofar);
        return (extreme == Extreme::High ? value : value.abs()).max(sofar);
      });
  return withSegments(reduced, axis == 1 && size % length == 0 ? shape[1] : 1);
}

static Value reduceBlocks(ImplicitLocOpBuilder &b, Value values,
                          ArrayRef<int64_t> block, Extreme extreme) {
  if (block[1] > 1 || block[0] == 1)
    values = reduceAlong(b, values, 1, block[1], extreme);
  return block[0] > 1 ? reduceAlong(b, values, 0, block[0], extreme) : values;
}

namespace {

/// The rules of one `quantize`, on scalars.
class Quantizer {
public:
  Quantizer(ImplicitLocOpBuilder &b, QuantizeOp op)
      : b(b), op(op), format(op.getFormat()) {}

  /// The bits of the scale of a block whose values cover `extent`.
  Int chooseScale(Real extent);
  /// The bits of the zero point of a block whose lowest value is `low`.
  Int chooseZero(Real low, Value scale);
  Int encode(Real value, Value scale, Value zero);

private:
  Real getGlobal() { return {b, getSingle(b, op.getGlobal())}; }
  Real divide(Real value, Value scale);
  int64_t getLastCode() { return (1 << format.getBits()) - 1; }

  ImplicitLocOpBuilder &b;
  QuantizeOp op;
  FormatAttr format;
};

} // namespace

Int Quantizer::chooseScale(Real extent) {
  auto code = dyn_cast<FloatType>(format.getCode());
  auto steps = static_cast<double>(getLastCode());
  Real range = Real::constant(b, code ? getLargest(code)
                                      : steps / (op.getZeros() ? 1 : 2));
  if (format.getGlobal() == Global::Multiply)
    range = range * getGlobal();
  if (format.getGlobal() == Global::Divide)
    extent = extent * getGlobal();
  // With a global scale of 0, a block of zeros would get 0 / 0.
  Real scale = (extent / range).unless(extent.equals(0.0), 0.0);
  double least = op.getMinScale() ? op.getMinScale()->convertToDouble() : 0;

  FloatType type = format.getScale();
  if (!isa<Float8E8M0FNUType>(type))
    return encodeFloat(b, scale.max(least).min(getLargest(type)), type);
  bool roundsUp = !code || op.getRoundScalesUp();
  if (!roundsUp) {
    int exponent = APFloat::semanticsMaxExponent(code.getFloatSemantics());
    scale = (format.getGlobal() == Global::Multiply ? extent / getGlobal()
                                                    : extent) *
            std::ldexp(1.0, -exponent);
  }
  Int bits =
      scale.max(std::max<double>(least, std::numeric_limits<float>::min()))
          .getBits();
  Int exponent =
      ((bits & 0x7fffffff).min(0x7f000000) + (roundsUp ? 0x7fffff : 0)) >> 23;
  return scale.isNaN().select(Int::i32(b, 255), exponent);
}

/// A block shares one reciprocal, and one Newton step makes the product with it
/// the rounded quotient. That has the sign of `value`, except that -0 gives 0.
Real Quantizer::divide(Real value, Value scale) {
  Real divisor(b, decodeBits(b, getBits(b, scale), format.getScale()));
  if (format.getGlobal() != Global::None)
    divisor = format.getGlobal() == Global::Multiply ? divisor * getGlobal()
                                                     : divisor / getGlobal();
  Real inverse =
      (Real::constant(b, 1) / divisor)
          .unless(divisor.abs() < std::numeric_limits<float>::min(), 0.0);
  if (isa<Float8E8M0FNUType>(format.getScale()) &&
      format.getGlobal() == Global::None)
    return value.fma(inverse, 0.0);
  Real guess = value * inverse;
  return guess.fma(-divisor, value).fma(inverse, guess);
}

Int Quantizer::chooseZero(Real low, Value scale) {
  Real zero = divide(-low, scale);
  if (format.getZero())
    return encodeFloat(b, zero, format.getZero());
  return roundToInteger(b, zero, Real::constant(b, 0),
                        Real::constant(b, getLastCode()), false);
}

Int Quantizer::encode(Real value, Value scale, Value zero) {
  Real quotient = divide(value, scale);
  bool towardZero = op.getTies() == Ties::TowardZero;
  if (auto code = dyn_cast<FloatType>(format.getCode())) {
    Int sign = quotient.getBits() >> (32 - code.getWidth()) &
               1 << (code.getWidth() - 1);
    return roundMagnitude(b, quotient, code, towardZero) | sign;
  }
  Int whole = Int::i32(b, format.getZeroOffset());
  if (format.getZero())
    quotient = quotient + zero;
  else if (zero)
    whole = getBits(b, zero);
  Real low = -Real(b, decodeBits(b, whole, format.getCode()));
  return roundToInteger(b, quotient, low,
                        low + static_cast<double>(getLastCode()), towardZero) +
         whole;
}

SmallVector<Value> quant_opt::decompose(ImplicitLocOpBuilder &b,
                                        QuantizeOp op) {
  FormatAttr format = op.getFormat();
  ArrayRef<int64_t> block = format.getBlock();
  TypedValue<RankedTensorType> input = op.getInput();
  Value high = reduceBlocks(b, input, block,
                            op.getZeros() ? Extreme::High : Extreme::Magnitude);
  Value low =
      op.getZeros() ? reduceBlocks(b, input, block, Extreme::Low) : nullptr;

  RankedTensorType blocks = op.getScales().getType();
  auto forEachBlock =
      [&](Type element,
          function_ref<Int(ImplicitLocOpBuilder &, ArrayRef<Int>)> rule) {
        return withSegments(tabulate(b,
                                     getEmpty(b, blocks.clone(element), input),
                                     [&](auto &b, ArrayRef<Int> at) {
                                       return fromBits(b, rule(b, at), element);
                                     }),
                            blocks.getDimSize(1));
      };
  Value scales =
      forEachBlock(blocks.getElementType(), [&](auto &b, ArrayRef<Int> at) {
        Real extent(b, getElement(b, high, at));
        return Quantizer(b, op).chooseScale(
            low ? extent - getElement(b, low, at) : extent);
      });
  Value zeros;
  if (low)
    zeros = forEachBlock(
        format.getZero() ? Type(format.getZero()) : b.getI8Type(),
        [&](auto &b, ArrayRef<Int> at) {
          return Quantizer(b, op).chooseZero({b, getElement(b, low, at)},
                                             getElement(b, scales, at));
        });

  Value codes = tabulate(
      b, getEmpty(b, input.getType().clone(b.getI8Type()), input),
      [&](auto &b, ArrayRef<Int> at) {
        SmallVector<Int, 2> own = {at[0] / block[0], at[1] / block[1]};
        return Quantizer(b, op)
            .encode({b, getElement(b, input, at)}, getElement(b, scales, own),
                    zeros ? getElement(b, zeros, own) : nullptr)
            .to(b.getI8Type());
      });
  withSegments(codes, input.getType().getDimSize(1) % block[1] == 0
                          ? blocks.getDimSize(1)
                          : 1);

  SmallVector<Value> results = {packCodes(b, codes, format.getBits(),
                                          format.getPacking(),
                                          op.getCodes().getType()),
                                scales};
  if (format.getZeroPacking()) {
    Value stored = forEachBlock(b.getI8Type(), [&](auto &b, ArrayRef<Int> at) {
      return getBits(b, getElement(b, zeros, at)) +
             (256 - format.getZeroOffset());
    });
    zeros = packCodes(b, stored, format.getBits(), format.getZeroPacking(),
                      op.getZeros().getType());
  }
  if (zeros)
    results.push_back(zeros);
  return results;
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, GlobalScaleOp op) {
  FormatAttr format = op.getFormat();
  auto reduceLast = [&](Value values) {
    auto type = cast<RankedTensorType>(values.getType());
    auto reduced =
        RankedTensorType::get(type.getShape().drop_back(), b.getF32Type());
    return accumulate(
        b, getEmpty(b, reduced, values), Real::constant(b, 0),
        tensor::getMixedSize(b, b.getLoc(), values, reduced.getRank()),
        [&](auto &b, ArrayRef<Int> at, Value sofar) {
          Real magnitude = Real(b, getElement(b, values, at)).abs();
          return Real::constant(b, 0)
              .unless(magnitude < double{INFINITY}, magnitude)
              .max(sofar);
        });
  };
  Value largest = reduceLast(reduceLast(op.getInput()));
  return tabulate(b, getEmpty(b, op.getType()), [&](auto &b, ArrayRef<Int> at) {
    double range = getLargest(cast<FloatType>(format.getCode())) *
                   getLargest(format.getScale());
    Real scale = (Real(b, getElement(b, largest, at)) / range).max(1e-12);
    return format.getGlobal() == Global::Divide ? Real::constant(b, 1) / scale
                                                : scale;
  });
}
