//===- Context.h - Where fuzzed IR lives ------------------------*- C++ -*-===//

#ifndef QUANT_OPT_TEST_FUZZ_CONTEXT_H
#define QUANT_OPT_TEST_FUZZ_CONTEXT_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "llvm/Support/Regex.h"

namespace fuzz {

/// It has the fewest of upstream's dialects that our ops need. It serves many
/// inputs, since it is slow to make, but not all, since it never frees a type.
inline mlir::MLIRContext &getContext() {
  static std::optional<mlir::MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 4096 == 0) {
    context.emplace(mlir::MLIRContext::Threading::DISABLED);
    context->loadDialect<mlir::func::FuncDialect, mlir::gpu::GPUDialect,
                         mlir::LLVM::LLVMDialect,
                         quant_opt::kernel::QuantGPUDialect>();
    context->printOpOnDiagnostic(false);
    // Messages are formatted, since that too could crash.
    context->getDiagEngine().registerHandler(
        [](mlir::Diagnostic &diagnostic) { (void)diagnostic.str(); });
  }
  return *context;
}

/// Upstream's parser crashes on `array<index: 1>`, and takes memory for each
/// result of `%0:4000000000` or `%0#4000000000`.
inline bool crashesUpstream(llvm::StringRef text) {
  static const llvm::Regex kManyResults("%[^ ,]+ *[:#] *[0-9]{4}");
  return text.count("array") !=
             text.count("array<i32") + text.count("array<i64") ||
         kManyResults.match(text);
}

} // namespace fuzz

#endif // QUANT_OPT_TEST_FUZZ_CONTEXT_H
