//===- Elements.cpp - One element of a weight, from any storage -----------===//

#include "Elements.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/RecordLayout.h"

using namespace mlir;
using namespace quant_opt;
using ext::RecordAttr;

static Value extract(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<Int> at) {
  return tensor::ExtractOp::create(b, tensor, SmallVector<Value>(at));
}

static Int getLane(ImplicitLocOpBuilder &b, Value word, Int lane,
                   int64_t bits) {
  return (Int(b, word).toI32() >> lane.toI32() * bits) & ((1 << bits) - 1);
}

/// The one formula that every format and layout shares.
static Value dequantize(ImplicitLocOpBuilder &b, Int code, Int zero,
                        Value scale) {
  Type f32 = b.getF32Type();
  return arith::MulFOp::create(b, arith::SIToFPOp::create(b, f32, code - zero),
                               convertFloat(b, scale, f32));
}

Int quant_opt::readCode(ImplicitLocOpBuilder &b, Value words, unsigned bits,
                        ext::PackingAttr packing, ArrayRef<Int> indices) {
  int64_t lanes = getElementTypeOrSelf(words).getIntOrFloatBitWidth() / bits;
  SmallVector<Int, 2> at(indices);
  Int number = at[packing.getAxis()] % lanes;
  at[packing.getAxis()] = at[packing.getAxis()] / lanes;
  Int lane = number;
  for (auto [i, held] : llvm::enumerate(packing.getOrder()))
    lane = Int(b, arith::SelectOp::create(
                      b, number.equals(held),
                      Int::index(b, static_cast<int64_t>(i)), lane));
  return getLane(b, extract(b, words, at), lane, bits);
}

static SmallVector<Int, 2> getBlock(ext::FormatAttr format, ArrayRef<Int> at) {
  return {at[0] / format.getBlock()[0], at[1] / format.getBlock()[1]};
}

Int StoredWeight::getCode(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  return readCode(b, codes, format.getBits(), format.getPacking(), at);
}

Int StoredWeight::getZero(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  if (!zeros)
    return Int::i32(b, format.getZeroOffset());
  Int stored = readCode(b, zeros, format.getBits(), format.getZeroPacking(),
                        getBlock(format, at));
  return (stored + format.getZeroOffset()) % (1 << format.getBits());
}

Value StoredWeight::getScale(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  return extract(b, scales, getBlock(format, at));
}

Value StoredWeight::getValue(ImplicitLocOpBuilder &b, ArrayRef<Int> at) const {
  Int code = getCode(b, at), zero = getZero(b, at);
  return dequantize(b, code, zero, getScale(b, at));
}

Value quant_opt::readRecords(ImplicitLocOpBuilder &b, Value records,
                             RecordAttr record, Int k, Int column) {
  auto read = [&](int64_t firstWord, int64_t bits, Int number) {
    int64_t lanes = 32 / bits;
    Value word = extract(b, records,
                         {k / RecordAttr::kDepth, column / RecordAttr::kColumns,
                          number / lanes + firstWord});
    return getLane(b, word, number % lanes, bits);
  };
  WeightIndex index = {k % RecordAttr::kDepth, column % RecordAttr::kColumns};
  Int code = read(0, record.getBits(), getCodeNumber(index));
  Int number = getScaleNumber(record, index);
  unsigned scaleBits = record.getScale().getWidth();
  Value scale =
      arith::BitcastOp::create(b, record.getScale(),
                               read(record.getScalesWord(), scaleBits, number)
                                   .to(b.getIntegerType(scaleBits)));
  std::optional<unsigned> zero = record.getZero();
  return dequantize(b, code,
                    zero
                        ? Int::i32(b, *zero)
                        : read(record.getZerosWord(), record.getBits(), number),
                    scale);
}
