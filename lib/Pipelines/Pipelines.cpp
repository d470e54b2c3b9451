//===- Pipelines.cpp - Pass order -----------------------------------------===//

#include "quant-opt/Pipelines/Pipelines.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/TensorToLinalg/TensorToLinalgPass.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Quant/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"
#include "quant-opt/Pipelines/Passes.h"

using namespace mlir;
using namespace quant_opt;

static void addCleanup(OpPassManager &pm) {
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
}

void quant_opt::buildImportPipeline(OpPassManager &pm) {
  pm.addPass(createInlinerPass());
  pm.addPass(createSymbolDCEPass());
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createPackSubBytesPass());
  functions.addPass(createRaisePass());
  functions.addPass(quant::createLowerQuantOps());
  addCleanup(functions);
  functions.addPass(createFlattenBatchesPass());
}

void quant_opt::buildToLinalgPipeline(OpPassManager &pm) {
  pm.addPass(createDecomposePass());
}

/// Turns the other ops that compute on tensors into linalg's. Returns the
/// passes on functions that this ends with.
static OpPassManager &addStructuredOps(OpPassManager &pm) {
  pm.addPass(createConvertTensorToLinalgPass());
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createConvertElementwiseToLinalgPass());
  functions.addPass(ext::createGeneralizePass());
  return functions;
}

/// Leaves `linalg.generic` for whatever computes on tensors, and plain sizes.
static void addGenerics(OpPassManager &pm) {
  OpPassManager &functions = addStructuredOps(pm);
  functions.addPass(createLinalgGeneralizeNamedOpsPass());
  functions.addPass(createWidenSubBytesPass());
  functions.addPass(memref::createResolveShapedTypeResultDimsPass());
  addCleanup(functions);
}

void quant_opt::buildBufferizePipeline(OpPassManager &pm) {
  addStructuredOps(pm).addPass(createExpandNarrowFloatsPass());
  pm.addPass(ext::createBufferizePass());
  pm.addPass(memref::createResolveShapedTypeResultDimsPass());
  addCleanup(pm);
  addCleanup(pm);
  pm.addNestedPass<func::FuncOp>(ext::createPrepareResultsPass());
  pm.addPass(bufferization::createBufferResultsToOutParamsPass(
      {.addResultAttribute = true,
       .hoistStaticAllocs = true,
       .hoistDynamicAllocs = true,
       .modifyPublicFunctions = true}));
}

void quant_opt::buildFusePipeline(OpPassManager &pm,
                                  const GpuOptions &options) {
  buildImportPipeline(pm);
  pm.addPass(ext::createGuardNativePass({options.chip}));
  pm.addNestedPass<func::FuncOp>(ext::createLayOutPass({options.chip}));
  pm.addNestedPass<func::FuncOp>(
      createDecomposePass({.keepFused = true, .keepWeights = true}));
  addGenerics(pm);
  pm.addNestedPass<func::FuncOp>(ext::createFuseEpiloguesPass());
  pm.addPass(ext::createHoistInitializerPass());
  pm.addPass(ext::createNarrowInputsPass({options.chip}));
  pm.addPass(ext::createOutlineStepsPass({.onlyInitializers = true}));

  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(createDecomposePass({.keepFused = true}));
  functions.addPass(memref::createResolveShapedTypeResultDimsPass());
  functions.addPass(createCSEPass());
  functions.addPass(ext::createFuseGenericsPass({options.chip}));
  functions.addPass(ext::createShareLaunchesPass());
}

/// From fused ops to tiles that the CPU can still run.
static void buildTilePipeline(OpPassManager &pm, const GpuOptions &options) {
  pm.addPass(ext::createOutlineStepsPass());
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(
      ext::createSchedulePass({options.chip, options.multiprocessors}));
  functions.addPass(createDecodeOncePass());
  functions.addPass(ext::createFuseGenericsPass({options.chip}));
  functions.addPass(ext::createTilePass());
}

static void buildKernelPipeline(OpPassManager &pm, const GpuOptions &options) {
  pm.addPass(createMapTilesToBlocksPass());
  pm.addPass(createConvertMatmulToQuantGPUPass());
  pm.addPass(createConvertGenericToLaunchPass());
  pm.addPass(kernel::createDistributePass({options.chip}));
  pm.addPass(createCSEPass());
  pm.addPass(kernel::createExpandReducePass());
  pm.addPass(kernel::createSpecializeWarpsPass({options.chip}));
  pm.addPass(kernel::createUseTensorMemoryPass());
  pm.addPass(kernel::createOverlapMmaPass());
  pm.addPass(createLoopInvariantCodeMotionPass());
  pm.addPass(kernel::createPlaceDependencyWaitPass(
      {options.chip, options.multiprocessors}));
  pm.addPass(kernel::createPrefetchPass({options.chip}));
  pm.addPass(kernel::createPlanSharedMemoryPass({options.chip}));
  if (options.trace)
    pm.addPass(kernel::createTracePass());
  pm.addPass(createCSEPass());
  pm.addPass(createConvertQuantGPUToNVVMPass({options.chip}));
  pm.addPass(createLoopInvariantCodeMotionPass());
  pm.addPass(createCSEPass());
  pm.addPass(kernel::createCarryRemaindersPass());
  pm.addPass(createMergeLaunchesPass());
}

static void buildLLVMPipeline(OpPassManager &pm) {
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createCSEPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertKernelToLLVMPass());
  pm.addPass(createConvertNVVMToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void quant_opt::buildToNVVMPipeline(OpPassManager &pm,
                                    const GpuOptions &options) {
  buildFusePipeline(pm, options);
  buildFusedToNVVMPipeline(pm, options);
}

void quant_opt::buildFusedToNVVMPipeline(OpPassManager &pm,
                                         const GpuOptions &options) {
  buildTilePipeline(pm, options);
  buildBufferizePipeline(pm);
  pm.addPass(ext::createJoinTwinsPass());
  buildKernelPipeline(pm.nest<func::FuncOp>(), options);
  pm.addPass(createOutlineKernelsPass({options.chip}));
  OpPassManager &host = pm.nest<func::FuncOp>();
  host.addPass(createLowerAffinePass());
  addCleanup(host);
  buildLLVMPipeline(pm.nest<gpu::GPUModuleOp>());
}

namespace {
struct ToNVVMOptions : PassPipelineOptions<ToNVVMOptions> {
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("The chip to generate code for"),
                           llvm::cl::init(GpuOptions().chip)};
  Option<unsigned> multiprocessors{
      *this, "multiprocessors",
      llvm::cl::desc("The card's SM count, if not the chip's usual one")};
  Option<bool> trace{*this, "trace",
                     llvm::cl::desc("Have kernels record their phases")};
};
} // namespace

void quant_opt::registerPasses() {
  // The upstream passes of our pipelines, so that those can be replayed in
  // steps.
  for (const PassAllocatorFunction &create :
       std::initializer_list<PassAllocatorFunction>{
           [] { return bufferization::createBufferResultsToOutParamsPass(); },
           [] { return createConvertElementwiseToLinalgPass(); },
           [] { return createConvertNVVMToLLVMPass(); },
           [] { return createConvertTensorToLinalgPass(); },
           [] { return createLinalgGeneralizeNamedOpsPass(); },
           [] { return createLowerAffinePass(); },
           [] { return createReconcileUnrealizedCastsPass(); },
           [] { return createSCFToControlFlowPass(); },
           [] { return quant::createLowerQuantOps(); },
           [] { return memref::createExpandStridedMetadataPass(); },
           [] { return memref::createResolveShapedTypeResultDimsPass(); }})
    registerPass(create);
  ext::registerQuantExtPasses();
  kernel::registerQuantGPUPasses();
  quant_opt::registerConversionPasses();
  quant_opt::registerOffloadPass();
  PassPipelineRegistration<>("quant-to-linalg",
                             "Lower quant_ext to upstream ops on tensors",
                             buildToLinalgPipeline);
  PassPipelineRegistration<>(
      "quant-bufferize",
      "Turn tensors into buffers, and results into arguments",
      buildBufferizePipeline);
  PassPipelineRegistration<ToNVVMOptions>(
      "quant-to-nvvm", "Lower to host functions that launch NVVM kernels",
      [](OpPassManager &pm, const ToNVVMOptions &options) {
        buildToNVVMPipeline(pm, {.chip = options.chip,
                                 .multiprocessors = options.multiprocessors,
                                 .trace = options.trace});
      });
}
