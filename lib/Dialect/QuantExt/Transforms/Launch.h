//===- Launch.h - Matmuls that run as one kernel ----------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_LAUNCH_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_LAUNCH_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "quant-opt/Target/Schedules.h"

namespace quant_opt::ext {

/// Matmuls that run as one kernel, and the ops around them that could join it.
struct Launch {
  explicit Launch(llvm::ArrayRef<FusedMatmulOp> matmuls);

  Problem describe(FusedMatmulOp matmul) const;
  /// Empty unless the schedules are the compiler's to choose.
  llvm::SmallVector<Problem> describeOpen() const;
  /// The ops whose results leave the launch.
  llvm::SmallVector<mlir::Operation *> getLast() const;

  llvm::ArrayRef<FusedMatmulOp> matmuls;
  /// What makes an input that nothing else reads.
  llvm::SetVector<mlir::Operation *> fronts;
  /// What alone reads a single matmul's result, in segments.
  FusedGenericOp back;
};

/// The matmuls of each launch in `function` that is still to be scheduled.
llvm::SmallVector<llvm::SmallVector<FusedMatmulOp>>
findLaunches(mlir::func::FuncOp function);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_LAUNCH_H
