//===- Plans.h - Other ways to run a launch ---------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PLANS_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PLANS_H

#include "llvm/ADT/StringRef.h"

#include <map>
#include <vector>

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace quant_opt {
struct TargetInfo;
} // namespace quant_opt

namespace quant_opt::ext {

/// On a `fused_matmul`: its schedule is for the dense records that
/// `quant-decode-once` will give it.
inline constexpr llvm::StringLiteral kDecodeOnceAttr = "quant_ext.decode_once";

/// How the matmuls of one launch run. It is text, so that it outlives a
/// context.
struct Plan {
  /// One for each matmul. None stands for the default plan.
  std::vector<std::string> schedules;
  bool decodesOnce = false;

  bool operator==(const Plan &) const = default;
};

/// By a launch's problem, and then by the row count at which it was chosen. A
/// plan also serves fewer rows, down to the plan or the row limit below it. At
/// the last limit or above, the last plan serves any more.
using Plans = std::map<std::string, std::map<int64_t, Plan>>;

/// Has `quant-schedule` use `plans` wherever they apply.
void setPlans(mlir::ModuleOp module, const Plans &plans);

/// Has `quant-schedule` emit only what runs for `rows`. The function still has
/// dynamic rows, but may be called with no other count.
void setOnlyRows(mlir::ModuleOp module, int64_t rows);

// These take a module that is fused, and not yet scheduled. They leave out
// launches with schedules of their own, and those that do not run on each call.

/// The problem of each launch: all that its best plan depends on, as text.
std::vector<std::string> listProblems(mlir::ModuleOp module);

struct Alternatives {
  std::string problem;
  /// The launch's own row count, which is the function's unless it is static.
  int64_t rows;
  /// The default, spelled out, and then the most promising others.
  std::vector<Plan> plans;
};

/// Up to `count` plans besides the default, for each problem that runs with
/// `rows`.
std::vector<Alternatives> listPlans(mlir::ModuleOp module,
                                    const TargetInfo &target, int64_t rows,
                                    size_t count);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PLANS_H
