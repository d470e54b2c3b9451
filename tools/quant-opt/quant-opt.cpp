//===- quant-opt.cpp - IR to IR -------------------------------------------===//

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/TransformOps/DialectExtension.h"
#include "mlir/Dialect/Tensor/IR/TensorTilingInterfaceImpl.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/Transforms/Passes.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "quant-opt/Cpu/Passes.h"
#include "quant-opt/IREE/Passes.h"
#include "quant-opt/Pipelines/Pipelines.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  quant_opt::registerDialects(registry);
  quant_opt::registerPasses();
  quant_opt::cpu::registerCpuPasses();
  quant_opt::iree::registerIREEPasses();
  mlir::registerTransformsPasses();

  // What a host would run on our ops, though no pipeline of ours does.
  registry.insert<mlir::transform::TransformDialect>();
  mlir::linalg::registerTransformDialectExtension(registry);
  mlir::tensor::registerTilingInterfaceExternalModels(registry);
  mlir::transform::registerInterpreterPass();
  mlir::transform::registerPreloadLibraryPass();
  mlir::bufferization::registerOneShotBufferizePass();
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "Runs passes on quantized layers\n", registry));
}
