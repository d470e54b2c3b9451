//===- RowCount.h - Sizes in terms of the row count -------------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_ROWCOUNT_H
#define QUANT_OPT_SUPPORT_ROWCOUNT_H

#include "mlir/IR/Builders.h"

namespace quant_opt {

/// In a function on buffers, the `d` for which `size` is provably the row count
/// over `d`, rounded up.
std::optional<int64_t> getRowDivisor(mlir::Value size);

/// The same for all dynamic sizes of `buffer`; 1 if it has none.
std::optional<int64_t> getRowDivisorOfBuffer(mlir::Value buffer);

/// The row count, from the first of a function's `buffers` that has it. Null if
/// none does.
mlir::Value buildRowCount(mlir::ImplicitLocOpBuilder &b,
                          mlir::ValueRange buffers);

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_ROWCOUNT_H
