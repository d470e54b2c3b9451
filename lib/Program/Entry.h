//===- Entry.h - The function that a caller sees ----------------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_PROGRAM_ENTRY_H
#define QUANT_OPT_LIB_PROGRAM_ENTRY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quant_opt {

/// Finds the function called `name`, or the only public one, and drops all that
/// it does not use. A function on tensors gets back the arguments and the work
/// that went to its initializer, so that every level of the IR is called alike.
/// What a host wrote in upstream ops is raised.
/// Throws a runtime::Error if there is no such function.
llvm::FailureOr<mlir::func::FuncOp> isolateEntry(mlir::ModuleOp module,
                                                 llvm::StringRef name);

} // namespace quant_opt

#endif // QUANT_OPT_LIB_PROGRAM_ENTRY_H
