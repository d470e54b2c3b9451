//===- Plan.h - Host functions as plans -------------------------*- C++ -*-===//

#ifndef QUANT_OPT_SERIALIZATION_PLAN_H
#define QUANT_OPT_SERIALIZATION_PLAN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "quant-opt/Runtime/Module.h"

namespace quant_opt {

/// Translates a lowered host function, and its initializer, for the runtime.
/// `kernels` gives the number of each `gpu.module`, by name. An op that a plan
/// cannot express is an error at its location.
llvm::FailureOr<runtime::Function>
translateFunction(mlir::func::FuncOp function,
                  const llvm::StringMap<uint32_t> &kernels);

} // namespace quant_opt

#endif // QUANT_OPT_SERIALIZATION_PLAN_H
