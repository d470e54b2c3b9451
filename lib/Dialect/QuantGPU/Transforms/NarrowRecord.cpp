//===- NarrowRecord.cpp - From a record to 8-bit fragments ----------------===//

#include "LoadedRecord.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Real.h"
#include "quant-opt/Target/CodeField.h"

#include <cmath>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

static Value inEachByte(ImplicitLocOpBuilder &b, int64_t byte) {
  return Int::i32(b, byte * 0x01010101);
}

/// The signed integers of 4 bits need no zero point, and count in sixteens at
/// the top of their bytes.
bool LoadedRecord::staysHigh() const {
  return type.isInteger() && record.getBits() == 4 && record.getZero() == 8;
}

/// In FP8, such a code's top bit serves as the sign of the negated weight.
bool LoadedRecord::isNegated() const {
  return !type.isInteger() && record.getBits() == 4 && record.getZero() == 8;
}

/// The weights of one `column` in fragment `i` of 16 along K.
Value LoadedRecord::getNarrowWord(int64_t i, int64_t column) const {
  Value signs = inEachByte(b, 0x80);
  if (record.getBits() == 8) {
    Value both = vector::FromElementsOp::create(
        b, VectorType::get(2, b.getI32Type()), ArrayRef(words).slice(2 * i, 2));
    Value bytes =
        vector::BitCastOp::create(b, VectorType::get(8, b.getI8Type()), both);
    Int word = join(vector::ShuffleOp::create(
        b, bytes, bytes,
        ArrayRef({column, column + 4, column + 2, column + 6})));
    return type.isInteger() ? word ^ signs : word;
  }
  Int word(b, words[i]);
  if (staysHigh())
    return (word << 4 * (1 - column) & inEachByte(b, 0xf0)) ^ signs;
  Int codes = word >> 4 * column & inEachByte(b, 0x0f);
  Int zero = Int::i32(b, record.getZero());
  if (zeros)
    zero =
        Int(b, vector::ExtractOp::create(b, zeros, 0)).toI32() >> 4 * column &
        15;
  zero = zero * inEachByte(b, 1);
  // No byte borrows from the next, but the words may pass 2^31.
  if (type.isInteger())
    return Int(b, arith::AddIOp::create(
                      b, codes, arith::SubIOp::create(b, signs, zero))) ^
           signs;
  // Up to 16, a byte of f8E4M3FN counts in its smallest step.
  Value sign =
      isNegated()
          ? word << 4 * (1 - column)
          : Int(b, arith::SubIOp::create(
                       b, arith::AddIOp::create(b, zero, inEachByte(b, 0x7f)),
                       codes));
  return MergeBitsOp::create(b, sign, DistanceOp::create(b, codes, zero),
                             0x80808080);
}

Value LoadedRecord::getNarrowWeights(int64_t half) const {
  SmallVector<Value> all;
  for (int64_t i = 0; i < 8; ++i)
    all.push_back(PinOp::create(b, getNarrowWord(4 * half + i / 2, i % 2)));
  return vector::FromElementsOp::create(b, VectorType::get(8, b.getI32Type()),
                                        all);
}

Value LoadedRecord::getNarrowFactors() const {
  constexpr int kSmallestStep = -9;
  int unit = staysHigh() ? 4 : 0;
  if (!type.isInteger() && record.getCode().isInteger())
    unit = kSmallestStep;
  return forColumns([&](int64_t column) -> Value {
    return Real(b, getScale(0, column)) *
           std::ldexp(isNegated() ? -1.0 : 1.0, -unit - getSumUnit(record));
  });
}
