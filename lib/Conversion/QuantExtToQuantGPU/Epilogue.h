//===- Epilogue.h - From sums to stored results -----------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_EPILOGUE_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_EPILOGUE_H

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"

namespace quant_opt {

/// Fills the region of `reduce` with `matmul`'s epilogue, the loads of its
/// operands and the store to a tile of `whole`. The first `shift` rows of sums
/// lie before that tile.
void emitEpilogue(mlir::ImplicitLocOpBuilder &b, ext::FusedMatmulOp matmul,
                  kernel::ReduceOp reduce, mlir::MemRefType whole, Int shift);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_EPILOGUE_H
