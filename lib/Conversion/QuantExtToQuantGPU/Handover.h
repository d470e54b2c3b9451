//===- Handover.h - Sums that pass between blocks ---------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_HANDOVER_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_HANDOVER_H

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"

namespace quant_opt {

/// Ends a `segment` of a tile of `steps` steps. Short of the last step, each
/// warp leaves its `sums` in global memory. Otherwise it adds those that its
/// helpers left, in their order, and `finish` gets the totals.
void emitHandover(mlir::ImplicitLocOpBuilder &b, kernel::SegmentOp segment,
                  int64_t steps, ext::ScheduleAttr schedule, mlir::Value sums,
                  llvm::function_ref<void(mlir::Value)> finish);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_HANDOVER_H
