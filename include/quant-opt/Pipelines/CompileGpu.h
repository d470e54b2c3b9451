//===- CompileGpu.h - From IR to a module for the runtime -------*- C++ -*-===//

#ifndef QUANT_OPT_PIPELINES_COMPILEGPU_H
#define QUANT_OPT_PIPELINES_COMPILEGPU_H

#include "mlir/IR/BuiltinOps.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Runtime/Module.h"

namespace quant_opt {

class KernelCache;

/// Runs `--quant-to-nvvm` on `module`.
llvm::LogicalResult lowerForGpu(mlir::ModuleOp module,
                                const GpuOptions &options);

/// Runs the first half of that, `buildFusePipeline`.
llvm::LogicalResult fuseForGpu(mlir::ModuleOp module,
                               const GpuOptions &options);

/// Lowers a fused `module` in place and assembles its kernels. Schedules that
/// were short of registers join its `quant_ext.avoid`. A failure is reported
/// through the context's diagnostics. `report`, if given, receives each
/// kernel's schedule, resources and roofline floor.
llvm::FailureOr<runtime::Module>
compileFused(mlir::ModuleOp module, const GpuOptions &options,
             KernelCache &kernels, llvm::raw_ostream *report = nullptr);

} // namespace quant_opt

#endif // QUANT_OPT_PIPELINES_COMPILEGPU_H
