//===- CostModel.h - How long a schedule takes ------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_COSTMODEL_H
#define QUANT_OPT_TARGET_COSTMODEL_H

#include "quant-opt/Target/Problem.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt {

/// The SMs that `problem` has to itself.
unsigned countMultiprocessors(const Problem &problem, const TargetInfo &target);

/// The microseconds that `problem` takes among other layers, estimated. Its
/// rows must be static, and `schedule` complete.
double estimateTime(const Problem &problem, ext::ScheduleAttr schedule,
                    const TargetInfo &target);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_COSTMODEL_H
