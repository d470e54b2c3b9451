//===- Neighbours.h - Generic ops inside a matmul ---------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_NEIGHBOURS_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_NEIGHBOURS_H

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"

namespace quant_opt {

/// The op whose only result is `buffer`, or null.
ext::FusedGenericOp findFront(mlir::Value buffer);

/// The first op after `launch` in its block that reads `buffer` in segments, or
/// null.
ext::FusedGenericOp findBack(mlir::Operation *launch, mlir::Value buffer);

/// Has the consumers compute `front`'s result for `steps` steps from
/// `firstStep`. Returns the scratch memory that then holds a tile for each
/// step.
mlir::Value emitPrologue(mlir::ImplicitLocOpBuilder &b,
                         ext::FusedGenericOp front, ext::ScheduleAttr schedule,
                         Int firstStep, int64_t steps);

/// Has the consumers run `back` on the tile that they have just stored: `width`
/// of all `columns`, from `firstColumn`.
void emitBack(mlir::ImplicitLocOpBuilder &b, ext::FusedGenericOp back,
              ext::ScheduleAttr schedule, Int firstColumn, int64_t width,
              int64_t columns);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_NEIGHBOURS_H
