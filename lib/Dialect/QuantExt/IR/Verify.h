//===- Verify.h - Checks that several verifiers make ------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_VERIFY_H
#define QUANT_OPT_DIALECT_QUANTEXT_IR_VERIFY_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt::ext {

/// Fails on `op` unless `value` has the `expected` shape.
mlir::LogicalResult verifyShape(mlir::Operation *op, llvm::StringRef what,
                                mlir::Value value,
                                llvm::ArrayRef<int64_t> expected);

/// Fails on `op` unless `stored` holds a tensor of `shape` in `format`.
mlir::LogicalResult verifyStored(mlir::Operation *op, FormatAttr format,
                                 const StoredTensors &stored,
                                 llvm::ArrayRef<int64_t> shape);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_VERIFY_H
