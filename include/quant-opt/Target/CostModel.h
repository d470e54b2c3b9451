//===- CostModel.h - How long a schedule takes ------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_COSTMODEL_H
#define QUANT_OPT_TARGET_COSTMODEL_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt {

/// A matmul, as far as its schedule depends on it.
struct Problem {
  /// May be dynamic.
  int64_t rows;
  int64_t depth;
  int64_t columns;
  ext::RecordAttr record;
  mlir::FloatType input;
};

/// The microseconds that `problem` takes among other layers, estimated. Its
/// rows must be static, and `schedule` complete.
double estimateTime(const Problem &problem, ext::ScheduleAttr schedule,
                    const TargetInfo &target);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_COSTMODEL_H
