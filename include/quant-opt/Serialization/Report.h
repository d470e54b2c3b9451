//===- Report.h - What each kernel is and needs -----------------*- C++ -*-===//

#ifndef QUANT_OPT_SERIALIZATION_REPORT_H
#define QUANT_OPT_SERIALIZATION_REPORT_H

#include "quant-opt/Runtime/Module.h"
#include "quant-opt/Serialization/Assemble.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt {

/// The schedule of the kernel in `source`, or null for a general kernel.
mlir::Attribute findSchedule(mlir::gpu::GPUModuleOp source);

/// Describes every launch of `module`. `sources` and `assemblies` go with its
/// kernels, in order.
void printReport(llvm::raw_ostream &os, const runtime::Module &module,
                 llvm::ArrayRef<mlir::gpu::GPUModuleOp> sources,
                 llvm::ArrayRef<Assembly> assemblies, const TargetInfo &target);

} // namespace quant_opt

#endif // QUANT_OPT_SERIALIZATION_REPORT_H
