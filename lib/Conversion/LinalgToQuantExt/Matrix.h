//===- Matrix.h - Formulas as tensors of rank 2 -----------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_MATRIX_H
#define QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_MATRIX_H

#include "Tracer.h"

namespace quant_opt::raising {

using Loops = llvm::SmallVector<unsigned>;
using BlockShape = std::array<int64_t, 2>;

/// Takes some of a tracer's loops as rows, and others as columns.
struct Matrix {
  /// Emits a formula for the element at hand.
  using Evaluate = llvm::function_ref<mlir::Value(mlir::Value)>;
  using Rule =
      llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &, Evaluate)>;

  const Tracer *tracer;
  /// Each from its outermost loop to its innermost.
  std::array<Loops, 2> axes;
  /// The size of every loop. Matching needs none.
  llvm::ArrayRef<mlir::OpFoldResult> extents = {};
  /// The position of each loop that is on neither axis, if not 0.
  llvm::ArrayRef<int64_t> fixed = {};

  Matrix transposed() const {
    return {tracer, {axes[1], axes[0]}, extents, fixed};
  }
  Digits getIndex(unsigned axis) const;
  /// The largest block in which none of `formulas` changes.
  BlockShape getBlock(llvm::ArrayRef<mlir::Value> formulas) const;
  /// The number of blocks along each axis.
  llvm::SmallVector<mlir::OpFoldResult>
  getSizes(mlir::ImplicitLocOpBuilder &b, BlockShape block = {1, 1}) const;

  /// Whether `formula` reads a tensor that has one element for each block, in
  /// row-major order.
  bool isStored(mlir::Value formula, BlockShape block = {1, 1}) const;
  /// What `rule` makes of the first element of each block. It may evaluate
  /// `formulas`, and their parts.
  mlir::Value tabulate(mlir::ImplicitLocOpBuilder &b,
                       llvm::ArrayRef<mlir::Value> formulas, BlockShape block,
                       mlir::Type element, Rule rule) const;
  /// `formula`, converted if it is a float: a reshape where it is stored so.
  mlir::Value materialize(mlir::ImplicitLocOpBuilder &b, mlir::Value formula,
                          mlir::Type element, BlockShape block = {1, 1}) const;
};

/// The same elements in the same order. `sizes` are static where the tensor's
/// own make them so.
mlir::Value reshape(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                    llvm::ArrayRef<mlir::OpFoldResult> sizes);

/// The same, in the shape of `like`, whose value is not needed.
mlir::Value reshapeLike(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                        mlir::Value like);

/// The size of each of `op`'s loops. The dynamic ones must be its result's.
llvm::SmallVector<mlir::OpFoldResult> getExtents(mlir::ImplicitLocOpBuilder &b,
                                                 mlir::linalg::LinalgOp op);

} // namespace quant_opt::raising

#endif // QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_MATRIX_H
