//===- Stretches.h - The parts of a host's function that we take -*- C++ -*-==//

#ifndef QUANT_OPT_IREE_STRETCHES_H
#define QUANT_OPT_IREE_STRETCHES_H

#include "mlir/IR/BuiltinOps.h"

namespace quant_opt::iree {

bool isOurs(mlir::Operation *op);

/// Ops of one block that compile as one function. The host reads none of their
/// results before the last, and all their dynamic sizes are one row count.
struct Stretch {
  llvm::SetVector<mlir::Operation *> ops;
  /// The values from outside that become the function's arguments.
  llvm::SmallVector<mlir::Value> inputs;
  /// The host's values that become its results.
  llvm::SmallVector<mlir::Value> outputs;
  /// A module that holds the function alone.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The row count in the host's function, or null if no size is dynamic.
  mlir::Value rows;
};

/// Takes the first `quant_ext` op of `block` that does not merely describe
/// another's weight, and as much as it can of what follows. The stretch has no
/// ops if `block` has none of ours. Only the host's queries of sizes change.
llvm::FailureOr<Stretch> takeStretch(mlir::Block &block);

/// Replaces the outputs of `stretch`, and erases what is then unused.
void replaceStretch(Stretch &stretch, mlir::ValueRange results);

} // namespace quant_opt::iree

#endif // QUANT_OPT_IREE_STRETCHES_H
