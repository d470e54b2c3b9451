//===- RecordLayout.cpp - Where things lie in a record --------------------===//

#include "quant-opt/Target/RecordLayout.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using ext::RecordAttr;

namespace {
/// Consecutive bits of a place in the registers, and the bits of a place in the
/// weight that they are.
struct Field {
  Int RegisterIndex::*from;
  int64_t fromBit;
  Int WeightIndex::*to;
  int64_t toBit;
  int64_t width;
};
} // namespace

// The tensor core gives lane 4g + t its rows g and g + 8. Those are
// neighbouring columns here, so results leave in pairs without a transposition.
static constexpr Field kFields[] = {
    {&RegisterIndex::half, 0, &WeightIndex::k, 0, 1},
    {&RegisterIndex::lane, 0, &WeightIndex::k, 1, 2},
    {&RegisterIndex::number, 1, &WeightIndex::k, 3, 4},
    {&RegisterIndex::number, 0, &WeightIndex::column, 0, 1},
    {&RegisterIndex::lane, 2, &WeightIndex::column, 1, 3}};

static Int moveBits(Int value, int64_t from, int64_t width, int64_t to) {
  return ((value >> from) & ((1 << width) - 1)) << to;
}

WeightIndex quant_opt::getWeightIndex(RegisterIndex index) {
  WeightIndex result = {index.lane & 0, index.lane & 0};
  for (Field f : kFields)
    result.*f.to =
        result.*f.to | moveBits(index.*f.from, f.fromBit, f.width, f.toBit);
  return result;
}

RegisterIndex quant_opt::getRegisterIndex(WeightIndex index) {
  RegisterIndex result = {index.k & 0, index.k & 0, index.k & 0};
  for (Field f : kFields)
    result.*f.from =
        result.*f.from | moveBits(index.*f.to, f.toBit, f.width, f.fromBit);
  return result;
}

int64_t quant_opt::getLaneWords(RecordAttr record) {
  return kRecordRegisters * record.getBits() / 16;
}

int64_t quant_opt::getRunWords(RecordAttr record) {
  return std::gcd(getLaneWords(record), 4);
}

// The lanes' runs lie side by side, so a warp's load is contiguous.
Int quant_opt::getRecordWord(RecordAttr record, LaneWord index) {
  int64_t run = getRunWords(record);
  return (index.word / run * 32 + index.lane) * run + index.word % run;
}

LaneWord quant_opt::getLaneWord(RecordAttr record, Int recordWord) {
  int64_t run = getRunWords(record);
  return {recordWord / run % 32,
          recordWord / (run * 32) * run + recordWord % run};
}

const Fp4Places &quant_opt::getFp4Places(bool forBf16) {
  static constexpr Fp4Places kF16 = {
      {{9, 10, 11, 15}, {1, 2, 3, 7}, {12, 13, 14, 8}, {4, 5, 6, 0}}};
  static constexpr Fp4Places kBf16 = {
      {{6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {10, 11, 13, 14}}};
  return forBf16 ? kBf16 : kF16;
}

static bool isSpread(RecordAttr record) {
  return isa<Float4E2M1FNType>(record.getCode());
}

/// `code`, as number `i` in the low half of a word.
static Int placeCode(RecordAttr record, Int code, int64_t i) {
  if (!isSpread(record))
    return code << i * record.getBits();
  Int placed = code & 0;
  for (auto [bit, place] :
       llvm::enumerate(getFp4Places(record.getForBf16())[i]))
    placed = placed | moveBits(code, static_cast<int64_t>(bit), 1, place);
  return placed;
}

Int quant_opt::extractCode(RecordAttr record, RegisterCodes codes, Int half) {
  Int word = codes.word >> half.toI32() * 16;
  if (!isSpread(record))
    return word >> codes.shift & (1 << record.getBits()) - 1;
  Int code = word & 0;
  for (int64_t bit = 0; bit < 4; ++bit) {
    int64_t places = 0;
    for (auto [i, own] : llvm::enumerate(getFp4Places(record.getForBf16())))
      places |= own[bit] << 4 * i;
    Int place = ((word & 0) | places) >> codes.shift & 15;
    code = code | (word >> place & 1) << bit;
  }
  return code;
}

Int quant_opt::getNarrowSource(Int place) {
  return place / 16 * 16 + place % 2 * 8 + place % 16 / 2;
}

Int quant_opt::getNarrowPlace(Int k) {
  return k / 16 * 16 + k % 8 * 2 + k % 16 / 8;
}

// Each half of a word holds as many whole codes as fit, of consecutive
// registers. With 3 bits that leaves the top one, and the top bits of three
// words hold one more register:
//
//   word 0: | r30 bit 0 | r4 | r3 | r2 | r1 | r0 |
//   word 1: | r30 bit 1 | r9 | r8 | r7 | r6 | r5 |  ...
Int quant_opt::packWord(RecordAttr record, Int word,
                        function_ref<Int(Int, int64_t)> getCode) {
  int64_t bits = record.getBits(), whole = 16 / bits;
  Int packed = (word & 0).toI32();
  for (int64_t half = 0; half < 2; ++half) {
    for (int64_t i = 0; i < whole; ++i)
      packed = packed | placeCode(record, getCode(word * whole + i, half), i)
                            << 16 * half;
    if (whole * bits == 16)
      continue;
    Int code = getCode(word / bits + whole * getLaneWords(record), half);
    packed = packed | ((code >> (word % bits).toI32()) & 1) << (16 * half + 15);
  }
  return packed;
}

RegisterCodes quant_opt::findRegister(RecordAttr record, Int number,
                                      function_ref<Int(Int)> getWord) {
  int64_t bits = record.getBits(), whole = 16 / bits;
  int64_t firstSplit = whole * getLaneWords(record);
  if (firstSplit == kRecordRegisters)
    return {getWord(number / whole), (number % whole * bits).toI32()};

  Int isWhole = number < firstSplit;
  Int word = getWord(number.min(firstSplit - 1) / whole);
  Int joined = word & 0;
  for (int64_t bit = 0; bit < bits; ++bit) {
    Int part = getWord((number.max(firstSplit) - firstSplit) * bits + bit);
    joined = joined | ((part >> (15 - bit)) & (0x10001 << bit));
  }
  Int shift = (number % whole * bits).toI32();
  return {isWhole.select(word, joined), isWhole.select(shift, shift & 0)};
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
