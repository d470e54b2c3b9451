//===- Faults.h - Errors in place of crashes on the CPU ---------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_CPU_FAULTS_H
#define QUANT_OPT_LIB_CPU_FAULTS_H

#include "llvm/ExecutionEngine/Orc/Core.h"
#include "llvm/ExecutionEngine/Orc/Mangling.h"

namespace quant_opt::cpu {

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

/// Runs such code that allocates nothing, on any thread. Returns the message of
/// the assertion that it failed, or null.
const char *catchAssertion(llvm::function_ref<void()> code);

/// Leaves the generated code that called this, as its own assertion would.
[[noreturn]] void failAssertion(const char *message);

} // namespace quant_opt::cpu

#endif // QUANT_OPT_LIB_CPU_FAULTS_H
