//===- Decoding.cpp - Codes become floats ---------------------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Target/CodeField.h"
#include "quant-opt/Target/RecordLayout.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

static constexpr StringLiteral kMaskThenSet = "0xea", kMaskThenFlip = "0x6a",
                               kMerge = "0xe2";

static int64_t inBothHalves(int64_t half) { return half * 0x10001; }

static Int shift(Int word, int distance) {
  return distance < 0 ? word >> -distance : word << distance;
}

/// The function of three words that has this truth `table`. Written as two
/// operations, it would stay two.
static Int combine(Emitter &b, StringRef table, Value word, int64_t mask,
                   Value other) {
  return {b, emitAssembly(b, b.getI32Type(),
                          ("lop3.b32 $0, $1, $2, $3, " + table + ";").str(),
                          "=r,r,n,r", {word, Int::i32(b, mask), other},
                          /*hasSideEffects=*/false)};
}

/// Moves FP4 code `number` of each half to where the first lies, and clears the
/// rest.
static Int alignFp4(Emitter &b, Int word, int64_t number,
                    const Fp4Places &places) {
  // Codes that are shifted copies of each other are put together at once.
  auto getOffset = [&](int64_t from, int64_t to) -> std::optional<int> {
    int offset = places[to][0] - places[from][0];
    for (auto [one, other] : llvm::zip(places[from], places[to]))
      if (other - one != offset)
        return std::nullopt;
    return offset;
  };
  int64_t leader = 0;
  while (!getOffset(number, leader))
    ++leader;
  llvm::MapVector<int, int64_t> moves;
  int64_t mask = 0;
  for (auto [from, to] : llvm::zip(places[leader], places[0])) {
    mask |= 1 << to;
    for (int64_t copy = leader; copy < std::ssize(places); ++copy)
      if (std::optional<int> offset = getOffset(copy, leader))
        moves[to - from] |= 1 << (to - *offset);
  }
  Int joined = shift(word, moves.front().first);
  for (auto [distance, bits] : llvm::drop_begin(moves))
    joined =
        combine(b, kMerge, shift(word, distance), inBothHalves(bits), joined);
  return shift(joined, getOffset(number, leader).value_or(0)) &
         Value(Int::i32(b, inBothHalves(mask)));
}

static Value decode(Emitter &b, Int word, Type code, int first, FloatType type,
                    CodeField field) {
  auto bits = static_cast<int>(code.getIntOrFloatBitWidth());
  if (isa<Float4E2M1FNType>(code))
    return asPair(
        b, alignFp4(b, word, first / bits, getFp4Places(type.isBF16())), type);
  auto constant = [&](int64_t half) -> Value {
    return Int::i32(b, inBothHalves(half));
  };
  Int moved = shift(word, field.position - first);
  auto takeField = [&](StringRef table, int64_t mask, int64_t other) {
    return asPair(
        b, combine(b, table, moved, inBothHalves(mask), constant(other)), type);
  };
  int64_t mask = ((1 << bits) - 1) << field.position;
  int64_t top = 1 << (field.position + bits - 1);
  if (isa<FloatType>(code))
    return asPair(b,
                  (moved & constant(mask - top)) |
                      (shift(word, 16 - bits - first) & constant(0x8000)),
                  type);
  if (field.exponent == 0)
    return asPair(b, moved & constant(mask), type);
  if (!field.overflows)
    return takeField(kMaskThenSet, mask, field.exponent);
  // The top bit lands on the exponent's lowest: (128 + low) - (top ? 128 :
  // 256).
  Value low = takeField(kMaskThenSet, mask - top, field.exponent);
  Value high = takeField(kMaskThenFlip, top, field.exponent | top);
  return arith::SubFOp::create(b, low, high);
}

static Replacement lowerDecode(Emitter &b, DecodeOp op, DecodeOp::Adaptor) {
  auto type = cast<FloatType>(op.getType().getElementType());
  return {decode(
      b, {b, op.getWord()}, op.getCode(), static_cast<int>(op.getShift()), type,
      getCodeField(op.getCode(), type, op.getColumn(), op.getUnit()))};
}

static Replacement lowerWiden(Emitter &b, WidenOp op, WidenOp::Adaptor) {
  FloatType half = b.getF16Type();
  if (b.target.hasFp8Conversion)
    return {
        asPair(b,
               emitAssembly(b, b.getI32Type(), "cvt.rn.f16x2.e4m3x2 $0, $1;",
                            "=r,h", op.getBytes(), /*hasSideEffects=*/false),
               half)};
  Type code = b.getType<Float8E4M3FNType>();
  int unit = getBareUnit(code, half, 0);
  Value bytes = LLVM::BitcastOp::create(b, VectorType::get(2, b.getI8Type()),
                                        op.getBytes());
  Value word = asWord(
      b, arith::ExtUIOp::create(b, VectorType::get(2, b.getI16Type()), bytes));
  return {arith::MulFOp::create(
      b, decode(b, {b, word}, code, 0, half, getCodeField(code, half, 0, unit)),
      floatConstant(b, op.getType(), std::ldexp(1.0, -unit)))};
}

static Replacement lowerDistance(Emitter &b, DistanceOp op,
                                 DistanceOp::Adaptor) {
  return {emitAssembly(b, b.getI32Type(),
                       "vabsdiff4.u32.u32.u32 $0, $1, $2, $3;", "=r,r,r,r",
                       {op.getFirst(), op.getSecond(), Int::i32(b, 0)},
                       /*hasSideEffects=*/false)};
}

static Replacement lowerMergeBits(Emitter &b, MergeBitsOp op,
                                  MergeBitsOp::Adaptor) {
  return {combine(b, kMerge, op.getInside(), op.getMask(), op.getOutside())};
}

void kernel::populateDecodePatterns(const Converter &converter,
                                    RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerDecode, lowerWiden, lowerDistance,
               lowerMergeBits);
}
