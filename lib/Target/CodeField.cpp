//===- CodeField.cpp - Codes as 16-bit floats -----------------------------===//

#include "quant-opt/Target/CodeField.h"

#include <cmath>

using namespace mlir;
using namespace quant_opt;

static int getMantissaBits(FloatType type) {
  return static_cast<int>(type.getFPMantissaWidth()) - 1;
}

static int getMinExponent(FloatType type) {
  return APFloat::semanticsMinExponent(type.getFloatSemantics());
}

static int getPosition(Type code, FloatType type, unsigned column) {
  if (auto narrow = dyn_cast<FloatType>(code))
    return getMantissaBits(type) - getMantissaBits(narrow);
  // Where two codes fit in the mantissa, one shift serves both columns.
  auto bits = static_cast<int>(code.getIntOrFloatBitWidth());
  return column == 1 && 2 * bits <= getMantissaBits(type) ? bits : 0;
}

int quant_opt::getBareUnit(Type code, FloatType type, unsigned column) {
  if (auto narrow = dyn_cast<FloatType>(code))
    return getMinExponent(type) - getMinExponent(narrow);
  return getMinExponent(type) - getMantissaBits(type) +
         getPosition(code, type, column);
}

CodeField quant_opt::getCodeField(Type code, FloatType type, unsigned column,
                                  int unit) {
  CodeField field = {getPosition(code, type, column), 0, 0, false};
  if (isa<FloatType>(code) || unit == getBareUnit(code, type, column))
    return field;
  int mantissa = getMantissaBits(type);
  int power = mantissa - field.position + unit;
  field.exponent = (power - getMinExponent(type) + 1) << mantissa;
  field.overflows = static_cast<int>(code.getIntOrFloatBitWidth()) > mantissa;
  field.bias = std::ldexp(field.overflows ? -1.0 : 1.0, power);
  return field;
}

int quant_opt::getFractionUnit(Type code) {
  if (auto narrow = dyn_cast<FloatType>(code))
    return -APFloat::semanticsMaxExponent(narrow.getFloatSemantics());
  return -static_cast<int>(code.getIntOrFloatBitWidth());
}

bool quant_opt::canMultiplyBare(FloatType type) { return type.isF16(); }

int quant_opt::getSumUnit(ext::RecordAttr record) {
  if (!isa<FloatType>(record.getCode()) || record.getBits() == 16)
    return 0;
  if (!record.getScale())
    return -getFractionUnit(record.getCode());
  // Every product of such a code and scale is exact in f16, and so it stays
  // when 2^7 times smaller. That factor lets the scale undo the code's unit.
  bool isNarrow =
      record.getBits() == 4 && isa<Float8E4M3FNType>(record.getScale());
  return isNarrow ? 7 : 0;
}
