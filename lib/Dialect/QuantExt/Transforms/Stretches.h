//===- Stretches.h - Where a function can be cut ----------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_STRETCHES_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_STRETCHES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quant_opt::ext {

/// Ops that become the same kernels with or without the rest of the function.
struct Stretch {
  /// In order, without views, sizes and other ops that cost nothing, of which
  /// each stretch needs its own copy.
  llvm::SmallVector<mlir::Operation *> ops;
  /// The arguments, stored constants and results of earlier stretches that it
  /// reads.
  llvm::SetVector<mlir::Value> inputs;
  /// The dynamic sizes of arguments that it reads. If there are any, an input
  /// has one too.
  llvm::SetVector<mlir::Value> rowCounts;
  /// The operands of the function's `return` that it computes.
  llvm::SmallVector<mlir::OpOperand *> returned;
};

/// Cuts `function` after each launch of matmuls that allows it, or after each
/// op if it has no matmuls. Each dynamic size of what passes between stretches,
/// or is returned, is the row count. Returns none if that cannot be shown.
llvm::SmallVector<Stretch> cutIntoStretches(mlir::func::FuncOp function);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_STRETCHES_H
