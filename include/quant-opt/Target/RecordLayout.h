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

/// Builds a lane's `word`. `getCode` gives the i32 code in a half of one of its
/// registers.
Int packWord(ext::RecordAttr record, Int word,
             llvm::function_ref<Int(Int number, int64_t half)> getCode);

/// A word that has a register's codes at bit `shift` of each half.
struct RegisterCodes {
  Int word;
  Int shift;
};
/// The inverse of `packWord`. `getWord` gives one of the lane's words.
RegisterCodes findRegister(ext::RecordAttr record, Int number,
                           llvm::function_ref<Int(Int word)> getWord);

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
