//===- RecordLayout.h - Where things lie in a record ------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_RECORDLAYOUT_H
#define QUANT_OPT_TARGET_RECORDLAYOUT_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt {

/// A place in a record's 128 by 16 piece of the weight.
struct WeightIndex {
  Int k;
  Int column;
};

/// A record is eight fragments, so each lane has 32 registers of two codes.
inline constexpr int64_t kFragmentRegisters = 4;
inline constexpr int64_t kRecordRegisters = 32;

/// Where the tensor core wants an element.
struct RegisterIndex {
  Int lane;
  Int number;
  Int half;
};

/// These two are inverses, and follow from one table.
WeightIndex getWeightIndex(RegisterIndex index);
RegisterIndex getRegisterIndex(WeightIndex index);

/// A lane's codes fill this many words, which it loads in runs.
int64_t getLaneWords(ext::RecordAttr record);
int64_t getRunWords(ext::RecordAttr record);

/// Where a lane's word lies in the record, and the reverse.
struct LaneWord {
  Int lane;
  Int word;
};
Int getRecordWord(ext::RecordAttr record, LaneWord index);
LaneWord getLaneWord(ext::RecordAttr record, Int recordWord);

/// Where the four FP4 codes in a half of a word have each of their bits. The
/// first code lies as its 16-bit float wants it, and the others get there by
/// few shifts:
///
///   f16:   A c c c a a a C B d d d b b b D      (signs are capitals)
///   bf16:  A D d B d d C a a a b b b c c c
using Fp4Places = std::array<std::array<int, 4>, 4>;
const Fp4Places &getFp4Places(bool forBf16);

/// Builds a lane's `word`. `getCode` gives the i32 code in a half of one of its
/// registers.
Int packWord(ext::RecordAttr record, Int word,
             llvm::function_ref<Int(Int number, int64_t half)> getCode);

/// A word that has a register's codes at bit `shift` of each half. FP4 codes
/// are number `shift / 4` there.
struct RegisterCodes {
  Int word;
  Int shift;
};
/// The inverse of `packWord`. `getWord` gives one of the lane's words.
RegisterCodes findRegister(ext::RecordAttr record, Int number,
                           llvm::function_ref<Int(Int word)> getWord);

/// The code in one `half` of such a word.
Int extractCode(ext::RecordAttr record, RegisterCodes codes, Int half);

/// An 8-bit fragment gives each lane four neighbours along K, where records
/// have two pairs. This is the `k` whose input must therefore stand at `place`,
/// and the reverse.
Int getNarrowSource(Int place);
Int getNarrowPlace(Int k);

/// Scales and zero points are numbered alike, each in their own section:
///
///   bit 0: column % 2    next bits: group    last bits: column / 2
///
/// so one load brings a lane all that it needs. In a `WeightIndex` of these,
/// `k` is the group's first row.
WeightIndex getScaleIndex(ext::RecordAttr record, Int scaleNumber);
Int getScaleNumber(ext::RecordAttr record, WeightIndex index);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_RECORDLAYOUT_H
