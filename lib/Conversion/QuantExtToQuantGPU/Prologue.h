//===- Prologue.h - An input that each block computes -----------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_PROLOGUE_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_PROLOGUE_H

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"

namespace quant_opt {

/// The op whose only result is `buffer`, or null.
ext::FusedGenericOp findFront(mlir::Value buffer);

/// Has the consumers compute `front`'s result for `steps` steps from
/// `firstStep`. Returns the scratch memory that then holds a tile for each
/// step.
mlir::Value emitPrologue(mlir::ImplicitLocOpBuilder &b,
                         ext::FusedGenericOp front, ext::ScheduleAttr schedule,
                         Int firstStep, int64_t steps);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_PROLOGUE_H
