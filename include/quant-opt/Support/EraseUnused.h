//===- EraseUnused.h - Dead ops near a change -------------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_ERASEUNUSED_H
#define QUANT_OPT_SUPPORT_ERASEUNUSED_H

#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "quant-opt/Support/ReadValues.h"

namespace quant_opt {

/// Erases the dead `suspects`, and what only they needed, without a walk over
/// the function. `agrees`, if given, is asked just before each op goes.
inline void
eraseUnused(llvm::SetVector<mlir::Operation *> suspects,
            llvm::function_ref<bool(mlir::Operation *)> agrees = nullptr) {
  while (!suspects.empty()) {
    mlir::Operation *op = suspects.pop_back_val();
    if (!mlir::isOpTriviallyDead(op) || (agrees && !agrees(op)))
      continue;
    for (mlir::Value value : getReadValues(op))
      if (mlir::Operation *producer = value.getDefiningOp())
        suspects.insert(producer);
    op->erase();
  }
}

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_ERASEUNUSED_H
