//===- Types.h - MLIR's types as the runtime's ------------------*- C++ -*-===//

#ifndef QUANT_OPT_SERIALIZATION_TYPES_H
#define QUANT_OPT_SERIALIZATION_TYPES_H

#include "mlir/IR/Location.h"
#include "mlir/IR/Types.h"
#include "mlir/IR/Value.h"
#include "quant-opt/Runtime/Module.h"

namespace quant_opt {

/// Translates the type of a tensor or a contiguous buffer. One that a caller
/// could not pass is an error at `loc`.
llvm::FailureOr<runtime::TensorType>
translateType(mlir::Type type, mlir::Location loc, int64_t rowDivisor = 1);

/// The same for an argument of a function on buffers, which may be a result.
llvm::FailureOr<runtime::TensorType>
translateArgument(mlir::BlockArgument argument);

} // namespace quant_opt

#endif // QUANT_OPT_SERIALIZATION_TYPES_H
