//===- LoadedRecord.cpp - From a record to fragments ----------------------===//

#include "LoadedRecord.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/CodeField.h"
#include "quant-opt/Target/RecordLayout.h"

#include "quant-opt/Support/Real.h"
#include <cmath>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;
using ext::RecordAttr;

static int getMaxExponent(Type type) {
  return APFloat::semanticsMaxExponent(
      cast<FloatType>(type).getFloatSemantics());
}

/// `value * 2^power`, in as many steps as the type's range asks for.
static Value scaleByPower(ImplicitLocOpBuilder &b, Value value, int power) {
  while (power != 0) {
    int step = std::min(power, getMaxExponent(getElementTypeOrSelf(value)));
    value = arith::MulFOp::create(
        b, value, floatConstant(b, value.getType(), std::ldexp(1.0, step)));
    power -= step;
  }
  return value;
}

/// Both halves of a register, from one element of `pair` or from a scalar.
static Value repeat(ImplicitLocOpBuilder &b, Value pair, int64_t column) {
  return vector::ShuffleOp::create(b, pair, pair, ArrayRef({column, column}));
}
static Value repeat(ImplicitLocOpBuilder &b, Value scalar, Type element) {
  return vector::BroadcastOp::create(b, VectorType::get(2, element),
                                     convertFloat(b, scalar, element));
}

/// The two values of `element` in an integer.
static Value splitPair(ImplicitLocOpBuilder &b, Value both, Type element) {
  Value single =
      vector::BroadcastOp::create(b, VectorType::get(1, both.getType()), both);
  return vector::BitCastOp::create(b, VectorType::get(2, element), single);
}

Int LoadedRecord::join(Value vector) const {
  return {b, vector::ExtractOp::create(
                 b,
                 vector::BitCastOp::create(
                     b, VectorType::get(1, b.getI32Type()), vector),
                 0)};
}

Value LoadedRecord::forColumns(function_ref<Value(int64_t)> get) const {
  Value first = get(0), second = get(1);
  return vector::FromElementsOp::create(
      b, VectorType::get(4, b.getF32Type()),
      ValueRange{first, first, second, second});
}

LoadedRecord::LoadedRecord(ImplicitLocOpBuilder &b, ContractOp op, Int chunk,
                           Int index)
    : b(b), record(op.getRecord()),
      type(op.getInput().getType().getElementType()), tile(op.getRecords()),
      chunk(chunk), index(index) {
  Int lane = getLane(b);
  for (int64_t i = 0; record.getBits() < 16 && i < getLaneWords(record); ++i)
    words.push_back(loadWord(i));
  Int number = getScaleNumber(record, {Int::i32(b, 0), lane / 4 * 2});
  auto loadSection = [&](int64_t firstWord, unsigned bits) -> Value {
    if (bits == 0)
      return nullptr;
    return LoadRecordOp::create(
        b, VectorType::get(record.getGroups(), b.getIntegerType(2 * bits)),
        tile, chunk, index, number * bits / 8 + firstWord * 4);
  };
  scales = loadSection(record.getScalesWord(), record.getScaleBits());
  zeros = loadSection(record.getZerosWord(), record.getZeroBits());
}

Value LoadedRecord::loadWord(int64_t number) const {
  int64_t run = getRunWords(record);
  Int byte =
      getRecordWord(record, {getLane(b), Int::i32(b, number / run * run)}) * 4;
  return vector::ExtractOp::create(
      b,
      LoadRecordOp::create(b, VectorType::get(run, b.getI32Type()), tile, chunk,
                           index, byte),
      number % run);
}

Value LoadedRecord::decode(Value word, int64_t shift, int64_t column,
                           int unit) const {

  return DecodeOp::create(b, VectorType::get(2, type), word, record.getCode(),
                          shift, column, unit);
}

Value LoadedRecord::decodeRegister(int64_t number, int unit) const {
  // With nothing to decode, a load is what fills the tensor core's registers.
  // It must come after the wait for the batch that last used them, which ptxas
  // does not ensure.
  if (record.getBits() == 16)
    return splitPair(b, loadWord(number), type);
  auto getConstant = [](Int folded) {
    return getConstantIntValue(Value(folded)).value_or(0);
  };
  RegisterCodes codes =
      findRegister(record, Int::i32(b, number),
                   [&](Int word) { return Int(b, words[getConstant(word)]); });
  return decode(codes.word, getConstant(codes.shift), number % 2, unit);
}

Value LoadedRecord::makeFragment(
    int64_t i, function_ref<Value(int64_t)> getRegister) const {
  Value fragment =
      floatConstant(b, VectorType::get({kFragmentRegisters, 2}, type), 0);
  for (int64_t r = 0; r < kFragmentRegisters; ++r)
    fragment = vector::InsertOp::create(
        b, getRegister(i * kFragmentRegisters + r), fragment, r);
  return fragment;
}

Value LoadedRecord::decodeZero(int64_t group, int64_t column, int unit) const {
  if (!zeros) {
    double bias =
        getCodeField(record.getCode(), getFloatType(), column, unit).bias;
    return floatConstant(b, VectorType::get(2, type),
                         bias + std::ldexp(record.getZero(), unit));
  }
  Int both = Int(b, vector::ExtractOp::create(b, zeros, group)).toI32();
  // The product may pass 2^31.
  Value word = arith::MulIOp::create(b, both, Int::i32(b, 0x10001));
  return decode(word, column * record.getZeroBits(), column, unit);
}

Value LoadedRecord::getFloatZero(int64_t group, int64_t column) const {
  Value pair = splitPair(b, vector::ExtractOp::create(b, zeros, group),
                         record.getZeros());
  return convertFloat(b, vector::ExtractOp::create(b, pair, column),
                      b.getF32Type());
}

Int LoadedRecord::getScaleBytes(int64_t group) const {
  Value bytes =
      splitPair(b, vector::ExtractOp::create(b, scales, group), b.getI8Type());
  return join(
      arith::ExtUIOp::create(b, VectorType::get(2, b.getI16Type()), bytes));
}

Value LoadedRecord::getScale(int64_t group, int64_t column) const {
  Type f32 = b.getF32Type();
  FloatType scale = record.getScale();
  if (!scale)
    return floatConstant(b, f32, 1);
  if (isa<Float8E8M0FNUType>(scale))
    return decodePower(b, (getScaleBytes(group) >> 16 * column) & 0xff);
  if (scale.getWidth() > 8) {
    Value pair =
        splitPair(b, vector::ExtractOp::create(b, scales, group), scale);
    return convertFloat(b, vector::ExtractOp::create(b, pair, column), f32);
  }
  Value pair = WidenOp::create(b, vector::ExtractOp::create(b, scales, group));
  return convertFloat(b, vector::ExtractOp::create(b, pair, column), f32);
}

Value LoadedRecord::subtractZero(Value codes, int64_t group, int64_t column,
                                 int unit) const {
  if (!isa_and_present<FloatType>(record.getZeros()))
    return arith::SubFOp::create(b, codes, decodeZero(group, column, unit));

  // Beside the bias there is no room for a fraction, so that comes off second.
  Type f32 = b.getF32Type();
  Value zero = getFloatZero(group, column);
  Value whole = math::RoundEvenOp::create(
      b, arith::MinNumFOp::create(
             b, arith::MaxNumFOp::create(b, zero, floatConstant(b, f32, 0)),
             floatConstant(b, f32, (1 << record.getBits()) - 1)));
  double bias =
      getCodeField(record.getCode(), getFloatType(), column, unit).bias;
  Value first = arith::AddFOp::create(b, scaleByPower(b, whole, unit),
                                      floatConstant(b, f32, bias));
  Value second = scaleByPower(b, arith::SubFOp::create(b, zero, whole), unit);
  return arith::SubFOp::create(
      b, arith::SubFOp::create(b, codes, repeat(b, first, type)),
      repeat(b, second, type));
}

/// A power of two can lie outside the type's range while its products do not,
/// so it is applied as two factors, each with half the exponent.
Value LoadedRecord::applyPowerScale(Value values, int64_t group, int64_t column,
                                    int unit) const {
  int64_t bias = getMaxExponent(type),
          mantissa = getFloatType().getFPMantissaWidth() - 1;
  Type i16 = b.getI16Type();
  auto splat = [&](int64_t number) -> Value {
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(VectorType::get(2, i16),
                                  b.getIntegerAttr(i16, number)));
  };
  // The sum of the two biased exponents. At the low end the product is 0 in any
  // case. At the high end the factors stay finite, so that a code of 0 stays 0.
  Value sum = arith::AddIOp::create(b, splitPair(b, getScaleBytes(group), i16),
                                    splat(2 * bias - 127 - unit));
  sum = arith::MaxSIOp::create(b, sum, splat(2));
  auto multiply = [&](Int exponents) {
    Value bits = splitPair(b, exponents << mantissa, i16);
    if (type.isF16())
      bits = arith::MinSIOp::create(b, bits, splat(0x7bff));
    values = arith::MulFOp::create(
        b, values,
        repeat(b, arith::BitcastOp::create(b, values.getType(), bits), column));
  };
  // The smallest of FP8's codes takes a third factor to overflow.
  bool needsThird = type.isF16() && record.getBits() == 8;
  Value kept =
      arith::MinSIOp::create(b, sum, splat(4 * bias + (needsThird ? 0 : 2)));
  Int both = join(kept), first = (both >> 1) & 0x7fff7fff;
  multiply(first);
  multiply(both - first);
  if (needsThird)
    multiply(join(arith::MinSIOp::create(b, arith::SubIOp::create(b, sum, kept),
                                         splat(bias))) +
             bias * 0x10001);
  return values;
}

Value LoadedRecord::applyScale(Value values, int64_t group, int64_t column,
                               int unit) const {
  FloatType scale = record.getScale();
  int sumUnit = getSumUnit(record);
  if (!scale)
    return scaleByPower(b, values, -unit - sumUnit);
  if (isa<Float8E8M0FNUType>(scale))
    return applyPowerScale(values, group, column, unit);
  if (sumUnit != 0) {
    int scaleUnit = type.isF16() ? 0 : getBareUnit(scale, getFloatType(), 0);
    Value pair =
        type.isF16()
            ? WidenOp::create(b, vector::ExtractOp::create(b, scales, group))
                  .getResult()
            : DecodeOp::create(b, values.getType(), getScaleBytes(group), scale,
                               0, 0, scaleUnit)
                  .getResult();
    pair = scaleByPower(b, pair, -scaleUnit - unit - sumUnit);
    return arith::MulFOp::create(b, values, repeat(b, pair, column));
  }
  if (unit == 0 && scale.getWidth() == 16) {
    Value pair =
        splitPair(b, vector::ExtractOp::create(b, scales, group), scale);
    return arith::MulFOp::create(
        b, values, repeat(b, convertFloat(b, pair, type), column));
  }

  int fraction = std::max(unit, getFractionUnit(record.getCode()));
  values = scaleByPower(b, values, fraction - unit);
  Value wide = scaleByPower(b, getScale(group, column), -fraction);
  Value high = convertFloat(b, wide, type);
  if (!scale.isF32())
    return arith::MulFOp::create(b, values, repeat(b, high, type));
  // What rounding takes off an f32 scale comes back as a second term.
  Value low =
      arith::SubFOp::create(b, wide, convertFloat(b, high, wide.getType()));
  return vector::FMAOp::create(
      b, values, repeat(b, high, type),
      arith::MulFOp::create(b, values, repeat(b, low, type)));
}

Value LoadedRecord::getWeights(int64_t i) const {
  int64_t group = i * RecordAttr::kMinGroup / record.getGroup();
  Type code = record.getCode();
  bool isInteger = code.isInteger();
  int unit = isInteger ? 0 : getBareUnit(code, getFloatType(), 0);
  // A small scale that is not already f16 would become subnormal.
  if (isInteger && type.isF16() && record.getScale() &&
      !record.getScale().isF16())
    unit = getFractionUnit(code);
  return makeFragment(i, [&](int64_t number) {
    Value values = decodeRegister(number, unit);
    if (isInteger)
      values = subtractZero(values, group, number % 2, unit);
    return applyScale(values, group, number % 2, unit);
  });
}

int LoadedRecord::getCodesUnit(int64_t column) const {
  return canMultiplyBare(getFloatType())
             ? getBareUnit(record.getCode(), getFloatType(), column)
             : 0;
}

Value LoadedRecord::getCodes(int64_t i) const {
  return makeFragment(i, [&](int64_t number) {
    int unit = getCodesUnit(number % 2);
    if (record.getCode().isInteger())
      return decodeRegister(number, unit);
    int bare = getBareUnit(record.getCode(), getFloatType(), 0);
    return scaleByPower(b, decodeRegister(number, bare), unit - bare);
  });
}

Value LoadedRecord::addGroup(int64_t group, Value sums, Value products,
                             Value inputSum) const {
  Type f32 = b.getF32Type();
  if (record.getCode().isInteger()) {
    Value zero = forColumns([&](int64_t column) -> Value {
      int unit = getCodesUnit(column);
      if (!isa_and_present<FloatType>(record.getZeros()))
        return convertFloat(
            b, vector::ExtractOp::create(b, decodeZero(group, column, unit), 0),
            f32);
      double bias =
          getCodeField(record.getCode(), getFloatType(), column, unit).bias;
      return arith::AddFOp::create(
          b, scaleByPower(b, getFloatZero(group, column), unit),
          floatConstant(b, f32, bias));
    });
    products = vector::FMAOp::create(b, arith::NegFOp::create(b, zero),
                                     inputSum, products);
  }
  Value factor = forColumns([&](int64_t column) -> Value {
    int unit = getCodesUnit(column);
    Real scale(b, scaleByPower(b, getScale(group, column),
                               -unit - getSumUnit(record)));
    // Far beyond f16, any product but 0 still overflows the result.
    bool isPower = isa_and_present<Float8E8M0FNUType>(record.getScale());
    return isPower && unit != 0 ? scale.min(std::numeric_limits<float>::max())
                                : scale;
  });
  return vector::FMAOp::create(b, products, factor, sums);
}
