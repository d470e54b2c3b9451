//===- Pipelines.h - Pass order and registration ----------------*- C++ -*-===//

#ifndef QUANT_OPT_PIPELINES_PIPELINES_H
#define QUANT_OPT_PIPELINES_PIPELINES_H

#include <string>

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace quant_opt {

/// The device that code is generated for.
struct GpuOptions {
  std::string chip = "sm_90a";
  /// 0 stands for the count on the chip's usual card.
  unsigned multiprocessors = 0;
  /// If set, the newer chip that the code for `chip` is assembled for.
  std::string assembleFor = {};
  /// Whether kernels record their phases, for a `runtime::Trace`.
  bool trace = false;
};

/// Adds our dialects, the upstream ones that we read or produce, and their
/// external models.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes our passes and pipelines known by name.
void registerPasses();

/// From what a host's front end emits to functions that can be compiled: it
/// inlines, raises, and gives each function the types that callers pass.
void buildImportPipeline(mlir::OpPassManager &pm);

/// `--quant-to-linalg`: leaves only upstream ops, on tensors.
void buildToLinalgPipeline(mlir::OpPassManager &pm);

/// Turns functions on tensors into functions on contiguous buffers, whose
/// results are trailing arguments.
void buildBufferizePipeline(mlir::OpPassManager &pm);

/// The two halves of `--quant-to-nvvm`. The first leaves one op for each
/// kernel, and fixes the layout of the prepared weights. No schedule is chosen
/// yet.
void buildFusePipeline(mlir::OpPassManager &pm, const GpuOptions &options);
void buildFusedToNVVMPipeline(mlir::OpPassManager &pm,
                              const GpuOptions &options);

/// `--quant-to-nvvm`: leaves host functions that launch NVVM kernels.
void buildToNVVMPipeline(mlir::OpPassManager &pm, const GpuOptions &options);

} // namespace quant_opt

#endif // QUANT_OPT_PIPELINES_PIPELINES_H
