//===- CompileGpu.cpp - From IR to a module for the runtime ---------------===//

#include "quant-opt/Pipelines/CompileGpu.h"

#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Serialization/Plan.h"
#include "quant-opt/Serialization/Report.h"

using namespace mlir;
using namespace quant_opt;

LogicalResult quant_opt::lowerForGpu(ModuleOp module,
                                     const GpuOptions &options) {
  if (failed(lookupTarget(module, options.chip)))
    return failure();
  PassManager pm(module.getContext());
  buildToNVVMPipeline(pm, options);
  return pm.run(module);
}

static FailureOr<SmallVector<Assembly>> assembleAll(ModuleOp module,
                                                    StringRef chip) {
  FailureOr<std::string> ptxas =
      findPtxas(UnknownLoc::get(module.getContext()));
  if (failed(ptxas))
    return failure();
  auto sources = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  SmallVector<Assembly> assemblies(sources.size());
  if (failed(failableParallelForEachN(
          module.getContext(), 0, sources.size(), [&](size_t i) {
            FailureOr<Assembly> assembly = assemble(sources[i], *ptxas, chip);
            if (succeeded(assembly))
              assemblies[i] = std::move(*assembly);
            return LogicalResult(assembly);
          })))
    return failure();
  return assemblies;
}

/// Only ptxas knows what registers a kernel takes. Where a schedule was short
/// of them, `module` is lowered again without it.
static FailureOr<SmallVector<Assembly>>
lowerAndAssemble(ModuleOp module, const GpuOptions &options, StringRef chip) {
  constexpr int kAttempts = 4;
  OwningOpRef<ModuleOp> original = module.clone();
  SetVector<Attribute> avoided;
  std::optional<ScopedDiagnosticHandler> hideRemarks;
  // A trace must show the schedules that run without one, so those settle
  // first.
  GpuOptions current = options;
  for (int attempt = 1;; ++attempt) {
    if (failed(lowerForGpu(module, current)))
      return failure();
    FailureOr<SmallVector<Assembly>> assemblies = assembleAll(module, chip);
    if (failed(assemblies))
      return failure();
    size_t known = avoided.size();
    SmallVector<Location> slow;
    for (auto [source, assembly] :
         llvm::zip(module.getOps<gpu::GPUModuleOp>(), *assemblies)) {
      if (assembly.spilledBytes == 0 && !assembly.serialized)
        continue;
      slow.push_back(source.getLoc());
      for (Operation &kernel : *source.getBody())
        if (Attribute schedule =
                kernel.getAttr(kernel::QuantGPUDialect::kScheduleAttr))
          avoided.insert(schedule);
    }
    bool isSettled = avoided.size() == known || attempt >= kAttempts;
    if (current.trace && attempt == 1 && !isSettled) {
      current.trace = false;
      avoided.clear();
    } else if (isSettled && current.trace != options.trace) {
      current.trace = true;
      while (avoided.size() > known)
        avoided.pop_back();
    } else if (isSettled || current.trace) {
      for (Location loc : slow)
        emitWarning(loc, "the kernel is short of registers, and will be slow");
      return assemblies;
    }
    OwningOpRef<ModuleOp> again = original->clone();
    module.getBodyRegion().takeBody(again->getBodyRegion());
    module->setAttr(ext::QuantExtDialect::kAvoidAttr,
                    ArrayAttr::get(module.getContext(), avoided.getArrayRef()));
    hideRemarks.emplace(module.getContext(), [](Diagnostic &diagnostic) {
      return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
    });
  }
}

FailureOr<runtime::Module> quant_opt::compileForGpu(ModuleOp module,
                                                    const GpuOptions &options,
                                                    raw_ostream *report) {
  runtime::Module result;
  result.target =
      options.assembleFor.empty() ? options.chip : options.assembleFor;
  FailureOr<SmallVector<Assembly>> assemblies =
      lowerAndAssemble(module, options, result.target);
  if (failed(assemblies))
    return failure();
  auto sources = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  llvm::StringMap<uint32_t> numbers;
  for (auto [i, source] : llvm::enumerate(sources))
    numbers[source.getName()] = i;

  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || ext::isPartOfAnother(function))
      continue;
    FailureOr<runtime::Function> plans = translateFunction(function, numbers);
    if (failed(plans))
      return failure();
    result.functions.push_back(std::move(*plans));
  }

  for (auto [source, assembly] : llvm::zip(sources, *assemblies))
    result.kernels.push_back({source.getName().str(), assembly.cubin});
  if (report)
    printReport(*report, result, sources, *assemblies,
                *lookupTarget(module, options.chip));
  return result;
}
