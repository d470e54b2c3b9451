//===- Buffers.h - Functions on buffers -------------------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_BUFFERS_H
#define QUANT_OPT_SUPPORT_BUFFERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quant_opt {

/// The contiguous buffer in which a ranked `tensor` is passed.
inline mlir::MemRefType getBufferType(mlir::Type tensor) {
  auto type = llvm::cast<mlir::RankedTensorType>(tensor);
  return mlir::MemRefType::get(type.getShape(), type.getElementType());
}

/// What upstream's buffer-results-to-out-params leaves on an argument.
inline constexpr llvm::StringLiteral kResultAttr = "bufferize.result";

/// Whether a function on buffers writes a result to `argument`.
inline bool isResult(mlir::BlockArgument argument) {
  return !!llvm::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp())
               .getArgAttr(argument.getArgNumber(), kResultAttr);
}

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_BUFFERS_H
