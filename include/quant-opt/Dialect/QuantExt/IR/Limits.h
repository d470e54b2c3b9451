//===- Limits.h - The largest sizes that ops take ---------------*- C++ -*-===//
//
// They lie far above any model's, and let passes multiply sizes without a
// check for overflow.
//
//===----------------------------------------------------------------------===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_LIMITS_H
#define QUANT_OPT_DIALECT_QUANTEXT_IR_LIMITS_H

#include "mlir/IR/OpDefinition.h"

namespace quant_opt::ext {

/// Of a matrix's rows, and so of a block's.
inline constexpr int64_t kMaxStaticRows = int64_t{1} << 31;
/// Of its columns, and of both sides of a weight.
inline constexpr int64_t kMaxWidth = int64_t{1} << 24;
/// Of the product of any shape's static sizes.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;

/// Fails on `op` if `size` is static and more than `most`.
mlir::LogicalResult verifyAtMost(mlir::Operation *op, llvm::StringRef what,
                                 int64_t size, int64_t most);

/// Whether the sizes above 0 multiply to at most `most`.
bool hasAtMost(llvm::ArrayRef<int64_t> shape, int64_t most);

mlir::LogicalResult verifySizes(mlir::Operation *op);

/// Holds an op's operands and results to the limits, before its own verifier.
template <typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): mlir::Op derives it.
struct LimitedSizes : mlir::OpTrait::TraitBase<Op, LimitedSizes> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return verifySizes(op);
  }
};

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_LIMITS_H
