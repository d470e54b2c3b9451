//===- Cpu.h - The CPU back end ---------------------------------*- C++ -*-===//

#ifndef QUANT_OPT_CPU_CPU_H
#define QUANT_OPT_CPU_CPU_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "quant-opt/Runtime/Executable.h"

#include <memory>

namespace quant_opt {

/// Adds the external models that only the CPU back end needs.
void registerCpuDependencies(mlir::DialectRegistry &registry);

/// Lowers the module around `function` in place, and compiles it for this
/// machine's CPU. A failure is reported through the context's diagnostics. The
/// result does not depend on the context.
llvm::FailureOr<std::unique_ptr<runtime::Executable>>
compileForCpu(mlir::func::FuncOp function);

} // namespace quant_opt

#endif // QUANT_OPT_CPU_CPU_H
