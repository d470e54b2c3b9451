//===- ExpandMath.h - Math without libdevice --------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_GPUTONVVM_EXPANDMATH_H
#define QUANT_OPT_CONVERSION_GPUTONVVM_EXPANDMATH_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace quant_opt {

/// Leaves only the math ops that PTX has instructions for. One that cannot be
/// written with those is an error.
llvm::LogicalResult expandMath(mlir::gpu::GPUModuleOp module);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_GPUTONVVM_EXPANDMATH_H
