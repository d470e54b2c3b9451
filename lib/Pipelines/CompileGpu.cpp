//===- CompileGpu.cpp - From IR to a module for the runtime ---------------===//

#include "quant-opt/Pipelines/CompileGpu.h"

#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Serialization/KernelCache.h"
#include "quant-opt/Serialization/Plan.h"
#include "quant-opt/Serialization/Report.h"

using namespace mlir;
using namespace quant_opt;

static LogicalResult run(decltype(buildToNVVMPipeline) *build, ModuleOp module,
                         const GpuOptions &options) {
  if (failed(lookupTarget(module, options.chip)))
    return failure();
  PassManager pm(module.getContext());
  build(pm, options);
  return pm.run(module);
}

/// Fails on any op that is left outside the kernels, and is not part of a
/// launch.
static LogicalResult addPlans(ModuleOp module, runtime::Module &result) {
  llvm::StringMap<uint32_t> numbers;
  for (auto [i, source] : llvm::enumerate(module.getOps<gpu::GPUModuleOp>()))
    numbers[source.getName()] = i;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || ext::isPartOfAnother(function))
      continue;
    FailureOr<runtime::Function> plans = translateFunction(function, numbers);
    if (failed(plans))
      return failure();
    result.functions.push_back(std::move(*plans));
  }
  return success();
}

LogicalResult quant_opt::lowerForGpu(ModuleOp module,
                                     const GpuOptions &options) {
  runtime::Module unused;
  return success(succeeded(run(buildToNVVMPipeline, module, options)) &&
                 succeeded(addPlans(module, unused)));
}

LogicalResult quant_opt::fuseForGpu(ModuleOp module,
                                    const GpuOptions &options) {
  return run(buildFusePipeline, module, options);
}

using Assemblies = FailureOr<SmallVector<Assembly>>;

static Assemblies lowerAndAssemble(ModuleOp module, const GpuOptions &options,
                                   StringRef chip, KernelCache &kernels) {
  if (failed(run(buildFusedToNVVMPipeline, module, options)))
    return failure();
  FailureOr<std::string> ptxas =
      findPtxas(UnknownLoc::get(module.getContext()));
  if (failed(ptxas))
    return failure();
  auto sources = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  SmallVector<Assembly> assemblies(sources.size());
  if (failed(failableParallelForEachN(
          module.getContext(), 0, sources.size(), [&](size_t i) {
            FailureOr<Assembly> assembly =
                kernels.assemble(sources[i], *ptxas, chip);
            if (succeeded(assembly))
              assemblies[i] = std::move(*assembly);
            return LogicalResult(assembly);
          })))
    return failure();
  return assemblies;
}

static SmallVector<gpu::GPUModuleOp> findSlow(ModuleOp module,
                                              ArrayRef<Assembly> assemblies) {
  SmallVector<gpu::GPUModuleOp> slow;
  for (auto [source, assembly] :
       llvm::zip(module.getOps<gpu::GPUModuleOp>(), assemblies))
    if (assembly.spilledBytes != 0 || assembly.serialized)
      slow.push_back(source);
  return slow;
}

/// Adds the schedules of the `slow` kernels to those that `module` avoids.
/// Returns whether any is new.
static bool avoid(ModuleOp module, ArrayRef<gpu::GPUModuleOp> slow) {
  SetVector<Attribute> avoided;
  if (auto known =
          module->getAttrOfType<ArrayAttr>(ext::QuantExtDialect::kAvoidAttr))
    avoided.insert_range(known);
  bool isNew = false;
  for (gpu::GPUModuleOp source : slow)
    if (Attribute schedule = findSchedule(source))
      isNew |= avoided.insert(schedule);
  if (isNew)
    module->setAttr(ext::QuantExtDialect::kAvoidAttr,
                    ArrayAttr::get(module.getContext(), avoided.getArrayRef()));
  return isNew;
}

/// Only ptxas knows what registers a kernel takes. Where a schedule was short
/// of them, `module` is lowered again without it; `kernels` has all the others.
static Assemblies settle(ModuleOp module, const GpuOptions &options,
                         StringRef chip, KernelCache &kernels) {
  constexpr int kAttempts = 4;
  OwningOpRef<ModuleOp> original = module.clone();
  std::optional<ScopedDiagnosticHandler> hideRemarks;
  auto again = [&](const GpuOptions &with) {
    OwningOpRef<ModuleOp> fresh = original->clone();
    module.getBodyRegion().takeBody(fresh->getBodyRegion());
    hideRemarks.emplace(module.getContext(), [](Diagnostic &diagnostic) {
      return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
    });
    return lowerAndAssemble(module, with, chip, kernels);
  };

  // A trace must show the schedules that run without one.
  GpuOptions plain = options;
  plain.trace = false;
  Assemblies assemblies = lowerAndAssemble(module, plain, chip, kernels);
  for (int attempt = 1; attempt < kAttempts && succeeded(assemblies) &&
                        avoid(module, findSlow(module, *assemblies));
       ++attempt)
    assemblies = again(plain);
  if (options.trace && succeeded(assemblies))
    assemblies = again(options);
  if (succeeded(assemblies))
    for (gpu::GPUModuleOp source : findSlow(module, *assemblies))
      emitWarning(source.getLoc(),
                  "the kernel is short of registers, and will be slow");
  return assemblies;
}

FailureOr<runtime::Module> quant_opt::compileFused(ModuleOp module,
                                                   const GpuOptions &options,
                                                   KernelCache &kernels,
                                                   raw_ostream *report) {
  runtime::Module result;
  result.target =
      options.assembleFor.empty() ? options.chip : options.assembleFor;
  Assemblies assemblies = settle(module, options, result.target, kernels);
  if (failed(assemblies))
    return failure();
  auto sources = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  if (failed(addPlans(module, result)))
    return failure();
  for (auto [source, assembly] : llvm::zip(sources, *assemblies))
    result.kernels.push_back(
        {KernelCache::getSymbol(source).str(), assembly.cubin});
  if (report)
    printReport(*report, result, sources, *assemblies,
                *lookupTarget(module, options.chip));
  return result;
}
