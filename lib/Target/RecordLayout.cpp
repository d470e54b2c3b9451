//===- RecordLayout.cpp - Where things lie in a record --------------------===//

#include "quant-opt/Target/RecordLayout.h"

#include <cmath>

using namespace mlir;
using namespace quant_opt;

namespace {
enum class Axis : uint8_t { K, Column };

/// Consecutive bits of a code's number, and the bits of k or the column that
/// they are.
struct Field {
  int64_t width;
  Axis axis;
  int64_t firstBit;
};
} // namespace

// From the lowest bit of a code's number. One word is one lane's share of a
// 16x16 fragment, and a lane loads four words at once:
//
//   | 64 of K | lane g | lane t | word | half of word | register |
//   |   10    |  9..7  |  6..5  | 4..3 |      2       |   1..0   |
//
// The tensor core gives a lane its rows g and g + 8. Those are neighbouring
// columns here, so results leave in pairs without a transposition.
static constexpr Field kFields[] = {{1, Axis::Column, 0}, {1, Axis::K, 3},
                                    {1, Axis::K, 0},      {2, Axis::K, 4},
                                    {2, Axis::K, 1},      {3, Axis::Column, 1},
                                    {1, Axis::K, 6}};

static Int moveBits(Int value, int64_t from, int64_t width, int64_t to) {
  return ((value >> from) & ((1 << width) - 1)) << to;
}

WeightIndex quant_opt::getWeightIndex(Int codeNumber) {
  WeightIndex index = {codeNumber & 0, codeNumber & 0};
  int64_t bit = 0;
  for (Field field : kFields) {
    Int &target = field.axis == Axis::K ? index.k : index.column;
    target = target | moveBits(codeNumber, bit, field.width, field.firstBit);
    bit += field.width;
  }
  return index;
}

Int quant_opt::getCodeNumber(WeightIndex index) {
  Int number = index.k & 0;
  int64_t bit = 0;
  for (Field field : kFields) {
    Int source = field.axis == Axis::K ? index.k : index.column;
    number = number | moveBits(source, field.firstBit, field.width, bit);
    bit += field.width;
  }
  return number;
}

WeightIndex quant_opt::getScaleIndex(ext::RecordAttr record, Int scaleNumber) {
  Int pair = scaleNumber / 2;
  return {pair % record.getGroups() * record.getGroup(),
          pair / record.getGroups() * 2 + scaleNumber % 2};
}

Int quant_opt::getScaleNumber(ext::RecordAttr record, WeightIndex index) {
  Int pair =
      index.column / 2 * record.getGroups() + index.k / record.getGroup();
  return pair * 2 + index.column % 2;
}

bool quant_opt::hasUsefulSubnormals(FloatType type) { return type.isF16(); }

CodeField quant_opt::getCodeField(ext::RecordAttr record, FloatType type,
                                  unsigned fragmentRegister, bool subnormal) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  unsigned bits = record.getBits();
  unsigned mantissa = APFloat::semanticsPrecision(semantics) - 1;
  // One shift serves as many registers as the mantissa holds codes.
  unsigned position = fragmentRegister % (mantissa / bits) * bits;
  CodeField field = {};
  field.shift = fragmentRegister * bits - position;
  field.mask = ((1U << bits) - 1) << position;

  // The code's lowest bit is worth 2^-below of the implicit one.
  int below = static_cast<int>(mantissa - position);
  if (subnormal) {
    field.unit =
        std::ldexp(1.0, APFloat::semanticsMinExponent(semantics) - below);
    return field;
  }
  field.unit = 1;
  field.bias = std::ldexp(1.0, below);
  field.exponent = (APFloat::semanticsMaxExponent(semantics) + below)
                   << mantissa;
  return field;
}
