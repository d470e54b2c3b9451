//===- Generics.h - Linalg ops from scalar rules ----------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_GENERICS_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_GENERICS_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt {

using ElementFn = llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &,
                                                 llvm::ArrayRef<Int>)>;
using BodyFn = llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &,
                                              mlir::ValueRange)>;

/// A generic with one result. `maps` ends with that of `init`, and the loops
/// that it leaves out are reductions.
mlir::Value buildGeneric(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange inputs,
                         mlir::Value init, llvm::ArrayRef<mlir::AffineMap> maps,
                         BodyFn body);

/// Fills `init` with a function of each element's indices.
mlir::Value tabulate(mlir::ImplicitLocOpBuilder &b, mlir::Value init,
                     ElementFn element);

/// An empty tensor. If its rows are dynamic, they are those of `like`.
mlir::Value getEmpty(mlir::ImplicitLocOpBuilder &b, mlir::RankedTensorType type,
                     mlir::Value like = nullptr);

/// The decompositions that prepare weights.
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::SortGroupsOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::RepackOp op);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_GENERICS_H
