//===- Schedules.h - The default schedules ----------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_SCHEDULES_H
#define QUANT_OPT_TARGET_SCHEDULES_H

#include "quant-opt/Target/CostModel.h"

namespace quant_opt {

/// Up to here a layer is as short as the gaps around it. Blocks then take half
/// an SM, so that the next kernel can fill its ring in the other half.
inline constexpr int64_t kMaxStreamRows = 16;

/// A schedule for each matmul, for the row counts above the previous range's
/// and up to `maxRows`. The last range has no limit.
struct RowRange {
  int64_t maxRows;
  llvm::SmallVector<ext::ScheduleAttr> schedules;

  bool hasPrologue() const {
    return llvm::any_of(schedules, [](ext::ScheduleAttr schedule) {
      return schedule.getPrologue();
    });
  }
  /// Whether the ops in front take a form that suits this range alone.
  bool shapesFronts() const {
    return hasPrologue() || schedules.front().getOccupancy() > 1;
  }
};

/// Complete schedules for all the row counts that the matmuls of one `launch`
/// can have. They differ only in their blocks, stages and prologue.
llvm::SmallVector<RowRange> chooseSchedules(llvm::ArrayRef<Problem> launch,
                                            const TargetInfo &target);

/// Where the ranges of a dynamic row count can end. The last stands for all
/// above.
llvm::ArrayRef<int64_t> getRowLimits();

/// Up to `count` ways to schedule a `launch` with a static row count, each with
/// a schedule for every matmul. They are the cost model's best of each kind,
/// and its own choice comes first.
llvm::SmallVector<llvm::SmallVector<ext::ScheduleAttr>>
listSchedules(llvm::ArrayRef<Problem> launch, const TargetInfo &target,
              size_t count);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_SCHEDULES_H
