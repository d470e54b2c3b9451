//===- Dispatches.h - A plan as IREE's dispatches ---------------*- C++ -*-===//

#ifndef QUANT_OPT_IREE_DISPATCHES_H
#define QUANT_OPT_IREE_DISPATCHES_H

#include "Kernels.h"
#include "quant-opt/Runtime/Module.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace quant_opt::iree {

/// Adds symbols to the start of a host's module, under names that are free.
class Symbols {
public:
  explicit Symbols(mlir::ModuleOp module);

  /// The executable that `adaptKernel` makes of these, which equal kernels
  /// share. Null after a diagnostic.
  mlir::SymbolRefAttr addKernel(mlir::gpu::GPUModuleOp lowered,
                                llvm::ArrayRef<Source> sources, Export kernel);
  mlir::Operation *addGlobal(mlir::Location loc, mlir::Type type);

private:
  std::string reserve(llvm::StringRef stem);

  mlir::ModuleOp module;
  llvm::StringSet<> names;
  /// By the PTX, and by what that is made from, as it is slow to make.
  llvm::StringMap<mlir::SymbolRefAttr> kernels;
  std::map<std::tuple<mlir::Operation *, std::vector<Source>, std::string>,
           mlir::SymbolRefAttr>
      adapted;
};

/// The memory of `type` as a tensor of bytes.
mlir::RankedTensorType getBytesType(mlir::Builder &b,
                                    const runtime::TensorType &type);

/// Writes the launches of `plan` at `b`, and returns its results. `kernels` are
/// the lowered ones that it counts. `rows` is null if no size is dynamic.
llvm::FailureOr<llvm::SmallVector<mlir::Value>>
emitPlan(mlir::ImplicitLocOpBuilder &b, const runtime::Plan &plan,
         llvm::ArrayRef<mlir::gpu::GPUModuleOp> kernels,
         mlir::ValueRange inputs, mlir::TypeRange results, mlir::Value rows,
         Symbols &symbols);

} // namespace quant_opt::iree

#endif // QUANT_OPT_IREE_DISPATCHES_H
