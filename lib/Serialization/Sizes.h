//===- Sizes.h - Sizes as the runtime's expressions -------------*- C++ -*-===//

#ifndef QUANT_OPT_SERIALIZATION_SIZES_H
#define QUANT_OPT_SERIALIZATION_SIZES_H

#include "mlir/IR/Value.h"
#include "quant-opt/Runtime/Module.h"

namespace quant_opt::sizes {

runtime::Expr constant(int64_t value);
runtime::Expr combine(runtime::Expr left, runtime::Expr::Op op,
                      const runtime::Expr &right);

/// These take sizes from a shape of the runtime.
runtime::Expr getSize(int64_t size);
runtime::Expr countElements(llvm::ArrayRef<int64_t> shape);

/// A `value` of a host function that does not follow from the row count is an
/// error.
llvm::FailureOr<runtime::Expr> translate(mlir::Value value);

} // namespace quant_opt::sizes

#endif // QUANT_OPT_SERIALIZATION_SIZES_H
