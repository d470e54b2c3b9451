//===- Elements.cpp - One element, from any storage -----------------------===//

#include "Elements.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/CodeField.h"
#include "quant-opt/Target/RecordLayout.h"

#include "quant-opt/Support/Generics.h"
#include <cmath>

using namespace mlir;
using namespace quant_opt;
using ext::RecordAttr;

static Int extract(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<Int> at) {
  return getBits(b, getElement(b, tensor, at));
}

static Int getField(Int word, Int shift, int64_t bits) {
  return bits == 32 ? word : (word >> shift.toI32()) & ((1 << bits) - 1);
}

Int quant_opt::getBits(ImplicitLocOpBuilder &b, Value value) {
  Type bits = b.getIntegerType(value.getType().getIntOrFloatBitWidth());
  return Int(b, b.createOrFold<arith::BitcastOp>(bits, value)).toI32();
}

Value quant_opt::fromBits(ImplicitLocOpBuilder &b, Int bits, Type type) {
  return b.createOrFold<arith::BitcastOp>(
      type, bits.to(b.getIntegerType(type.getIntOrFloatBitWidth())));
}

Value quant_opt::getSingle(ImplicitLocOpBuilder &b, Value tensor) {
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  return getElement(b, tensor, SmallVector<Int, 2>(rank, Int::index(b, 0)));
}

Value quant_opt::decodeBits(ImplicitLocOpBuilder &b, Int bits, Type type) {
  FloatType f32 = b.getF32Type();
  int64_t width = type.getIntOrFloatBitWidth();
  if (type.isInteger())
    return arith::SIToFPOp::create(b, f32, Value(bits));
  if (isa<Float8E8M0FNUType>(type))
    return decodePower(b, bits);
  if (width >= 16)
    return convertFloat(b, fromBits(b, bits, type), f32);

  // With its fields in f16's, a narrow float is off by a fixed power of two,
  // subnormals included. In f32's, those would be slow on the CPU.
  FloatType half = b.getF16Type();
  int64_t sign = int64_t{1} << (width - 1);
  Int magnitude = bits & (sign - 1);
  Int moved = magnitude << getCodeField(type, half, 0, 0).position;
  if (isa<Float8E4M3FNType>(type))
    moved = magnitude.equals(sign - 1).select(Int::i32(b, 0x7e00), moved);
  return arith::MulFOp::create(
      b, decodeBits(b, moved | (bits & sign) << (16 - width), half),
      floatConstant(b, f32, std::ldexp(1.0, -getBareUnit(type, half, 0))));
}

/// The one formula that every format and layout shares.
static Value dequantize(ImplicitLocOpBuilder &b, Int code, Type codeType,
                        Int zero, Type zeroType, Value scale) {
  Value centered = isa_and_present<FloatType>(zeroType)
                       ? arith::SubFOp::create(b, decodeBits(b, code, codeType),
                                               decodeBits(b, zero, zeroType))
                       : decodeBits(b, code - zero, codeType);
  return scale ? arith::MulFOp::create(b, centered, scale) : centered;
}

Int quant_opt::readCode(ImplicitLocOpBuilder &b, Value words, unsigned bits,
                        ext::PackingAttr packing, ArrayRef<Int> indices) {
  auto type = cast<ShapedType>(words.getType());
  int64_t width = type.getElementTypeBitWidth();
  unsigned axis = packing.getAxis();
  SmallVector<Int, 2> at(indices);
  if (width % bits != 0) {
    Int start = indices[axis] * bits, shift = (start % width).toI32();
    at[axis] = start / width;
    Int low = extract(b, words, at) >> shift;
    at[axis] = (at[axis] + 1).min(type.getDimSize(axis) - 1);
    // Two shifts, because one by the whole width is undefined.
    Int high = extract(b, words, at) << 1 << (shift ^ (width - 1));
    return (low | high) & ((1 << bits) - 1);
  }
  Int number = indices[axis] % (width / bits), lane = number;
  at[axis] = indices[axis] / (width / bits);
  for (auto [i, held] : llvm::enumerate(packing.getOrder()))
    lane = number.equals(held).select(Int::index(b, static_cast<int64_t>(i)),
                                      lane);
  return getField(extract(b, words, at), lane * bits, bits);
}

Int quant_opt::readGroup(ImplicitLocOpBuilder &b, Value groups, int64_t count,
                         Int row) {
  // As unsigned numbers, the smaller of the two is the one in range.
  Int group = extract(b, groups, row);
  Value wrapped = arith::AddIOp::create(b, group, Int::i32(b, count));
  return group.min(wrapped).min(count - 1).toIndex();
}

SmallVector<Int, 2> StoredWeight::getBlock(ImplicitLocOpBuilder &b,
                                           ArrayRef<Int> at) const {
  SmallVector<Int, 2> block = {at[0] / format.getBlock()[0],
                               at[1] / format.getBlock()[1]};
  if (tensors.groups) {
    unsigned axis = format.getGroupAxis();
    int64_t count = cast<ShapedType>(tensors.scales.getType()).getDimSize(axis);
    block[axis] = readGroup(b, tensors.groups, count, at[axis]);
  }
  return block;
}

Int StoredWeight::getCode(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  return readCode(b, tensors.codes, format.getBits(), format.getPacking(), at);
}

Int StoredWeight::getZero(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  if (!tensors.zeros)
    return Int::i32(b, format.getZeroOffset());
  if (format.getZero())
    return extract(b, tensors.zeros, getBlock(b, at));
  Int stored = readCode(b, tensors.zeros, format.getBits(),
                        format.getZeroPacking(), getBlock(b, at));
  return (stored + format.getZeroOffset()) % (1 << format.getBits());
}

Int StoredWeight::getScale(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  return extract(b, tensors.scales, getBlock(b, at));
}

Value StoredWeight::getValue(ImplicitLocOpBuilder &b, ArrayRef<Int> at,
                             Value global) const {
  Value scale = decodeBits(b, getScale(b, at), format.getScale());
  Value factor = global ? getSingle(b, global) : nullptr;
  // A block's elements share the division.
  if (format.getGlobal() == ext::Global::Divide)
    scale = arith::DivFOp::create(b, scale, factor);
  Int code = getCode(b, at), zero = getZero(b, at);
  Value value =
      dequantize(b, code, format.getCode(), zero, format.getZero(), scale);
  if (format.getGlobal() == ext::Global::Multiply)
    return arith::MulFOp::create(b, value, factor);
  return value;
}

RecordElement quant_opt::readRecords(ImplicitLocOpBuilder &b, Value records,
                                     RecordAttr record, Int k, Int column) {
  auto getWord = [&](Int word) {
    return extract(
        b, records,
        {k / RecordAttr::kDepth, column / RecordAttr::kColumns, word});
  };
  WeightIndex index = {k % RecordAttr::kDepth, column % RecordAttr::kColumns};
  RegisterIndex place = getRegisterIndex(index);
  RegisterCodes codes = findRegister(record, place.number, [&](Int word) {
    return getWord(getRecordWord(record, {place.lane, word}));
  });
  Int code = extractCode(record, codes, place.half);
  auto readSection = [&](int64_t firstWord, int64_t bits) {
    Int start = getScaleNumber(record, index) * bits;
    return getField(getWord(start / 32 + firstWord), start % 32, bits);
  };
  return {code,
          record.getScale()
              ? readSection(record.getScalesWord(), record.getScaleBits())
              : Int::i32(b, 0),
          record.getZeros()
              ? readSection(record.getZerosWord(), record.getZeroBits())
              : Int::i32(b, record.getZero())};
}

Value RecordElement::getValue(ImplicitLocOpBuilder &b,
                              RecordAttr record) const {
  return dequantize(b, code, record.getCode(), zero, record.getZeros(),
                    record.getScale() ? decodeBits(b, scale, record.getScale())
                                      : nullptr);
}

Value quant_opt::readPanels(ImplicitLocOpBuilder &b, Value panels,
                            RecordAttr record, PanelIndex index) {
  auto getByte = [&](Int byte) {
    return getField(extract(b, panels,
                            {index.along / RecordAttr::kDepth,
                             index.line / RecordAttr::kPanelLines, byte / 4}),
                    byte % 4 * 8, 8);
  };
  Int line = index.line % RecordAttr::kPanelLines,
      k = index.along % RecordAttr::kDepth;
  return RecordElement{
      getField(getByte(getCodeByte({line, k})), k % 2 * 4, 4),
      getByte(getScaleByte({line, k / record.getGroup()}) + kPanelCodeBytes),
      Int::i32(b, 0)}
      .getValue(b, record);
}
