//===- Rounding.h - From f32 to narrow numbers ------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ROUNDING_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ROUNDING_H

#include "quant-opt/Support/Real.h"

namespace quant_opt {

/// The largest finite value of `type`.
double getLargest(mlir::FloatType type);

/// The bits of the value of the narrow `type` that is nearest to `value`'s
/// magnitude. It saturates, even from NaN.
Int roundMagnitude(mlir::ImplicitLocOpBuilder &b, Real value,
                   mlir::FloatType type, bool towardZero);

/// The bits of `value` in f32, f16, bf16 or f8E4M3FN, as `arith.truncf` gives
/// them.
Int encodeFloat(mlir::ImplicitLocOpBuilder &b, Real value,
                mlir::FloatType type);

/// The integer from `low` to `high` that is nearest to `value`. It may be
/// negative.
Int roundToInteger(mlir::ImplicitLocOpBuilder &b, Real value, Real low,
                   Real high, bool towardZero);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ROUNDING_H
