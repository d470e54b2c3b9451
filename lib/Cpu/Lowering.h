//===- Lowering.h - From tensors to the LLVM dialect ------------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_CPU_LOWERING_H
#define QUANT_OPT_LIB_CPU_LOWERING_H

#include "mlir/Pass/PassManager.h"

namespace quant_opt::cpu {

/// Leaves upstream ops on buffers, whose temporaries are not yet freed.
void buildTensorsToBuffersPipeline(mlir::OpPassManager &pm);

/// From there to the LLVM dialect, in tiles that suit this machine.
void buildBuffersToLLVMPipeline(mlir::OpPassManager &pm);

} // namespace quant_opt::cpu

#endif // QUANT_OPT_LIB_CPU_LOWERING_H
