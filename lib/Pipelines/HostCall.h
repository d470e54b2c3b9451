//===- HostCall.h - A host's call to our runtime ----------------*- C++ -*-===//

#ifndef QUANT_OPT_PIPELINES_HOSTCALL_H
#define QUANT_OPT_PIPELINES_HOSTCALL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "quant-opt/Runtime/Module.h"

namespace quant_opt {

/// Has `function` take each sub-byte element in a byte, as `callRuntime` passes
/// it.
void takeBytes(mlir::func::FuncOp function);

/// Replaces the body of `function` by a call that runs `compiled`.
void callRuntime(mlir::func::FuncOp function, const runtime::Module &compiled,
                 mlir::SymbolTable &symbols);

} // namespace quant_opt

#endif // QUANT_OPT_PIPELINES_HOSTCALL_H
