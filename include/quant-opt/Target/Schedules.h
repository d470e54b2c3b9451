//===- Schedules.h - The default schedules ----------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_SCHEDULES_H
#define QUANT_OPT_TARGET_SCHEDULES_H

#include "quant-opt/Target/CostModel.h"

namespace quant_opt {

/// A schedule, for the row counts above the previous range's and up to
/// `maxRows`. The last range has no limit.
struct RowRange {
  int64_t maxRows;
  ext::ScheduleAttr schedule;
};

/// Complete schedules for all the row counts that `problem` can have.
llvm::SmallVector<RowRange> chooseSchedules(const Problem &problem,
                                            const TargetInfo &target);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_SCHEDULES_H
