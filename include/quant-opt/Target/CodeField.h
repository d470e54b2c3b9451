//===- CodeField.h - Codes as 16-bit floats ---------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_CODEFIELD_H
#define QUANT_OPT_TARGET_CODEFIELD_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

/// How a code becomes the 16-bit float `bias + value * 2^unit`: its bits move
/// to `position`, and `exponent` is set above them. A float code's sign goes to
/// the top instead.
///
///   ui4 in f16:        | 0 | exponent  | 0 0 0 0 0 0 q q q q |
///   f4E2M1FN in f16:   | s | 0 0 0 e e | m 0 0 0 0 0 0 0 0 0 |
struct CodeField {
  int position;
  uint16_t exponent;
  double bias;
  /// The code is one bit longer than the mantissa, so its top bit needs an
  /// instruction of its own.
  bool overflows;
};

CodeField getCodeField(mlir::Type code, mlir::FloatType type, unsigned column,
                       int unit);

/// The smallest unit that `code` can have in `type`: the one that it has with
/// no exponent set. It is the only one for a float code.
int getBareUnit(mlir::Type code, mlir::FloatType type, unsigned column);

/// The unit that brings all values of `code` below 2. A scale divided by it is
/// about the largest weight, so it fits any type that the weights fit.
int getFractionUnit(mlir::Type code);

/// Whether products of codes in their bare unit stay clear of f32's underflow.
bool canMultiplyBare(mlir::FloatType type);

/// The sums that a kernel forms from `record` count in 2 to this power.
int getSumUnit(ext::RecordAttr record);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_CODEFIELD_H
