//===- Generics.h - Linalg ops from scalar rules ----------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_GENERICS_H
#define QUANT_OPT_SUPPORT_GENERICS_H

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

/// Fills `init` with `start`, then takes each element through `length` steps.
/// `step` gets the element's indices followed by the step's, and its value so
/// far.
mlir::Value
accumulate(mlir::ImplicitLocOpBuilder &b, mlir::Value init, mlir::Value start,
           mlir::OpFoldResult length,
           llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &,
                                          llvm::ArrayRef<Int>, mlir::Value)>
               step);

/// An empty tensor. Its dynamic size, if any, is the rows of `like` over
/// `divisor`, rounded up.
mlir::Value getEmpty(mlir::ImplicitLocOpBuilder &b, mlir::RankedTensorType type,
                     mlir::Value like = nullptr, int64_t divisor = 1);

/// The dynamic sizes of `tensor`, taken from where they first appear. That
/// keeps no op alive for its shape alone.
llvm::SmallVector<mlir::Value> getDynamicSizes(mlir::ImplicitLocOpBuilder &b,
                                               mlir::Value tensor);

mlir::Value getElement(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                       llvm::ArrayRef<Int> at);

/// These tell the GPU about the op that defines `tensor`, and return it. The
/// dialect's attributes of the same names say what they mean.
mlir::Value withSegments(mlir::Value tensor, int64_t segments);
mlir::Value withThreadTile(mlir::Value tensor, llvm::ArrayRef<int64_t> tile);
mlir::Value withWarpTile(mlir::Value tensor, llvm::ArrayRef<int64_t> tile);

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_GENERICS_H
