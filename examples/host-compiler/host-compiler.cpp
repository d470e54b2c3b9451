// A compiler from tensors to the LLVM dialect, which adds quant-opt's passes to
// its own pipeline. It finds the quantized layers and, given a chip, moves them
// to that GPU.

#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Pipelines/Passes.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "llvm/Support/SourceMgr.h"

static mlir::LogicalResult buildPipeline(mlir::PassManager &pm,
                                         const char *chip) {
  pm.addPass(quant_opt::createRaisePass());
  if (chip) {
    quant_opt::OffloadPassOptions options;
    options.chip = chip;
    pm.addPass(quant_opt::createOffloadPass(options));
  } else {
    quant_opt::buildToLinalgPipeline(pm);
  }
  pm.addNestedPass<mlir::func::FuncOp>(
      quant_opt::createExpandNarrowFloatsPass());

  // Only upstream ops are left, so the rest is the host's own.
  return mlir::parsePassPipeline(
      "one-shot-bufferize{bufferize-function-boundaries},"
      "convert-linalg-to-loops,expand-strided-metadata,lower-affine,"
      "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts",
      pm);
}

int main(int argc, char **argv) {
  if (argc != 2 && argc != 3) {
    llvm::errs() << "usage: host-compiler FILE [CHIP]\n";
    return EXIT_FAILURE;
  }
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  quant_opt::registerDialects(registry);

  mlir::MLIRContext context(registry);
  llvm::SourceMgr sources;
  mlir::SourceMgrDiagnosticHandler diagnostics(sources, &context);
  auto module =
      mlir::parseSourceFile<mlir::ModuleOp>(argv[1], sources, &context);
  mlir::PassManager pm(&context);
  if (!module || failed(buildPipeline(pm, argv[2])) || failed(pm.run(*module)))
    return EXIT_FAILURE;
  module->print(llvm::outs());
  return EXIT_SUCCESS;
}
