//===- Ranges.h - Default schedules, with tuned ones over them --*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_RANGES_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_RANGES_H

#include "mlir/IR/BuiltinOps.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Plans.h"
#include "quant-opt/Target/Schedules.h"

namespace quant_opt::ext {

struct PlannedRange : RowRange {
  bool decodesOnce = false;
};

/// The range that holds `rows`, if any.
template <typename Ranges>
auto findRange(const Ranges &ranges, int64_t rows) {
  return llvm::find_if(
      ranges, [&](const RowRange &range) { return rows <= range.maxRows; });
}

std::string formatProblem(llvm::ArrayRef<Problem> launch);

/// What is left of `problem` once its weight is decoded, if it can be.
std::optional<Problem> getDecoded(Problem problem);

/// The default ranges of `launch`, except where `module` has a plan for
/// `problem` that `applies`, to a range that ends where it was chosen.
llvm::SmallVector<PlannedRange>
chooseRanges(mlir::ModuleOp module, llvm::StringRef problem,
             llvm::ArrayRef<Problem> launch, const TargetInfo &target,
             llvm::function_ref<bool(const PlannedRange &)> applies);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_RANGES_H
