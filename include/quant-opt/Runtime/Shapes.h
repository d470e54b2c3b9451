//===- Shapes.h - Sizes that depend on the row count ------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_SHAPES_H
#define QUANT_OPT_RUNTIME_SHAPES_H

#include "quant-opt-c/Types.h"
#include "quant-opt/Runtime/Module.h"

#include <iosfwd>

namespace quant_opt::runtime {

/// Kernels round a row index up to a whole tile in 32 bits.
inline constexpr int64_t kMaxRows = (int64_t{1} << 31) - 1024;

inline constexpr size_t kMaxRank = 64;

/// The most operands that an expression may have pending.
inline constexpr size_t kMaxExprDepth = 32;

size_t getByteSize(ElementType element);

/// Throws if the size does not fit in 63 bits.
size_t getByteSize(const TensorType &type, int64_t rows);

bool isDynamic(const TensorType &type);

/// `type` with `rows` in place of each dynamic dimension.
TensorType withRows(TensorType type, int64_t rows);

/// The C API's view of `type`, valid while `type` lives.
QuantOptType getView(const TensorType &type);

/// `expr` must be part of a verified module. Throws on overflow and on a
/// divisor that is not positive.
int64_t evaluate(const Expr &expr, int64_t rows);

} // namespace quant_opt::runtime

/// Prints a type as MLIR does: `tensor<?x64xf16>`.
std::ostream &operator<<(std::ostream &os, const QuantOptType &type);

#endif // QUANT_OPT_RUNTIME_SHAPES_H
