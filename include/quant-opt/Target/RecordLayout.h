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

/// Codes are numbered as they lie in memory, from the first word's lowest bits.
/// These two functions are inverses, and follow from one table.
WeightIndex getWeightIndex(Int codeNumber);
Int getCodeNumber(WeightIndex index);

/// Scales and zero points are numbered alike, each in their own section:
///
///   bit 0: column % 2    next bits: group    last bits: column / 2
///
/// so one load brings a lane all that it needs. In a `WeightIndex` of these,
/// `k` is the group's first row.
WeightIndex getScaleIndex(ext::RecordAttr record, Int scaleNumber);
Int getScaleNumber(ext::RecordAttr record, WeightIndex index);

/// How one register of a fragment comes out of a word of codes. In each half,
///
///   (word >> shift) & mask | exponent
///
/// are the bits of the float `bias + unit * code`.
struct CodeField {
  unsigned shift;
  uint16_t mask;
  uint16_t exponent;
  double bias;
  double unit;
};

/// Whether `type`'s subnormals are large enough that no product underflows f32.
bool hasUsefulSubnormals(mlir::FloatType type);

CodeField getCodeField(ext::RecordAttr record, mlir::FloatType type,
                       unsigned fragmentRegister, bool subnormal);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_RECORDLAYOUT_H
