//===- Faults.h - Errors in place of crashes on the CPU ---------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_CPU_FAULTS_H
#define QUANT_OPT_LIB_CPU_FAULTS_H

#include "mlir/Pass/Pass.h"
#include "llvm/ExecutionEngine/Orc/Core.h"
#include "llvm/ExecutionEngine/Orc/Mangling.h"

namespace quant_opt {

/// Refuses recursion, and puts a `cf.assert` before each integer division and
/// each load that bad data could make fault. Expects buffers.
std::unique_ptr<mlir::Pass> createGuardFaultsPass();

template <typename Function>
llvm::orc::ExecutorSymbolDef exportToJit(Function *function) {
  return llvm::orc::ExecutorSymbolDef::fromPtr(function,
                                               llvm::JITSymbolFlags::Exported);
}

/// Stand-ins for the C library's allocation, and for what `cf.assert` calls.
llvm::orc::SymbolMap getFaultHandlers(llvm::orc::MangleAndInterner mangle);

/// Runs code that is linked with those. If it runs out of memory or fails an
/// assertion, frees its temporaries and throws.
void callGuarded(void (*entry)(void **), void **arguments);

} // namespace quant_opt

#endif // QUANT_OPT_LIB_CPU_FAULTS_H
