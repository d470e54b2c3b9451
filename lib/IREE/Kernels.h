//===- Kernels.h - Kernels under IREE's calling convention ------*- C++ -*-===//

#ifndef QUANT_OPT_IREE_KERNELS_H
#define QUANT_OPT_IREE_KERNELS_H

#include "HostOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace quant_opt::iree {

/// Where a parameter of a lowered kernel comes from.
struct Source {
  enum class Kind : uint8_t { Binding, Constant, Literal };
  Kind kind;
  /// The number of the binding or the constant, or the value itself.
  int64_t number;

  auto operator<=>(const Source &) const = default;
};

/// Gives a copy of the kernel in `module` the signature that `kernel` states,
/// and fills in the name and the PTX.
llvm::LogicalResult adaptKernel(mlir::gpu::GPUModuleOp module,
                                llvm::ArrayRef<Source> sources, Export &kernel);

} // namespace quant_opt::iree

#endif // QUANT_OPT_IREE_KERNELS_H
