//===- Assemble.h - From NVVM to PTX and machine code -----------*- C++ -*-===//

#ifndef QUANT_OPT_SERIALIZATION_ASSEMBLE_H
#define QUANT_OPT_SERIALIZATION_ASSEMBLE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <vector>

namespace quant_opt {

/// Optimizes a lowered `gpu.module` with LLVM, for the target that it names.
llvm::FailureOr<std::string> translateToPtx(mlir::gpu::GPUModuleOp module);

/// Makes what LLVM cannot translate an error of `translateToPtx`, and not the
/// end of the process. Takes LLVM's one handler of fatal errors, so it is for
/// programs and libraries that have an LLVM of their own.
void recoverFromFatalErrors();

/// The path of ptxas. If there is none, says at `loc` how to get one.
llvm::FailureOr<std::string> findPtxas(mlir::Location loc);

struct Assembly {
  std::vector<uint8_t> cubin;
  /// As ptxas reports them for the module's first kernel.
  unsigned registers = 0;
  unsigned spilledBytes = 0;
  /// ptxas could not keep `wgmma` asynchronous.
  bool serialized = false;
};

/// Translates `module` and runs `ptxas` on it, for its own `chip` or a newer
/// one.
llvm::FailureOr<Assembly> assemble(mlir::gpu::GPUModuleOp module,
                                   llvm::StringRef ptxas, llvm::StringRef chip);

/// Moves all kernels of `module` into its first `gpu.module`, and returns that.
/// The host functions are no longer valid afterwards.
llvm::FailureOr<mlir::gpu::GPUModuleOp> joinKernels(mlir::ModuleOp module);

} // namespace quant_opt

#endif // QUANT_OPT_SERIALIZATION_ASSEMBLE_H
