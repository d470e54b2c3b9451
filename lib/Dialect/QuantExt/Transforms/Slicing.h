//===- Slicing.h - Where an op can be cut -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_SLICING_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_SLICING_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt::ext {

/// A dimension with `count` entries for each `per` elements along `axis`. With
/// no axis, every tile needs all of it.
struct Run {
  std::optional<unsigned> axis;
  int64_t count = 1;
  int64_t per = 1;
};

/// An op as work on a matrix of elements.
struct Slicing {
  /// An operand, or a result, with the shape of that matrix.
  mlir::Value elements;
  /// The op can be cut only at multiples of these.
  std::array<int64_t, 2> granule = {1, 1};
  /// Whether a loop's step is a granule, since results share what is less.
  bool stepsByGranule = false;
  bool allowsDynamicRows = true;
  /// The dimensions of each operand, and of each result. An empty list leaves
  /// the operand as it is.
  llvm::SmallVector<llvm::SmallVector<Run, 2>> operands = {}, results = {};

  int64_t getSize(unsigned axis) const {
    return llvm::cast<mlir::ShapedType>(elements.getType()).getDimSize(axis);
  }
  int64_t getStep(unsigned axis) const {
    return stepsByGranule ? granule[axis] : 1;
  }
};

/// `op` is one of those that `attachSlicingModels` lists.
Slicing getSlicing(mlir::Operation *op);

/// Gives upstream's tiling interface to the ops that users write.
void attachSlicingModels(mlir::MLIRContext *context);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_SLICING_H
