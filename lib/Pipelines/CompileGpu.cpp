//===- CompileGpu.cpp - From IR to a module for the runtime ---------------===//

#include "quant-opt/Pipelines/CompileGpu.h"

#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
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

static FailureOr<SmallVector<Assembly>>
assembleAll(ModuleOp module, ArrayRef<gpu::GPUModuleOp> sources,
            StringRef chip) {
  FailureOr<std::string> ptxas =
      findPtxas(UnknownLoc::get(module.getContext()));
  if (failed(ptxas))
    return failure();
  SmallVector<Assembly> assemblies(sources.size());
  if (failed(failableParallelForEachN(
          module.getContext(), 0, sources.size(),
          [&](size_t i) -> LogicalResult {
            FailureOr<Assembly> assembly = assemble(sources[i], *ptxas, chip);
            if (failed(assembly))
              return failure();
            if (assembly->spilledBytes != 0 || assembly->serialized)
              emitWarning(sources[i]->getLoc(),
                          "the kernel is short of registers, and will be slow");
            assemblies[i] = std::move(*assembly);
            return success();
          })))
    return failure();
  return assemblies;
}

FailureOr<runtime::Module> quant_opt::compileForGpu(ModuleOp module,
                                                    const GpuOptions &options,
                                                    raw_ostream *report) {
  if (failed(lowerForGpu(module, options)))
    return failure();
  auto sources = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  llvm::StringMap<uint32_t> numbers;
  for (auto [i, source] : llvm::enumerate(sources))
    numbers[source.getName()] = i;

  runtime::Module result;
  result.target =
      options.assembleFor.empty() ? options.chip : options.assembleFor;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || ext::isPartOfAnother(function))
      continue;
    FailureOr<runtime::Function> plans = translateFunction(function, numbers);
    if (failed(plans))
      return failure();
    result.functions.push_back(std::move(*plans));
  }

  FailureOr<SmallVector<Assembly>> assemblies =
      assembleAll(module, sources, result.target);
  if (failed(assemblies))
    return failure();
  for (auto [source, assembly] : llvm::zip(sources, *assemblies))
    result.kernels.push_back({source.getName().str(), assembly.cubin});
  if (report)
    printReport(*report, result, sources, *assemblies,
                *lookupTarget(module, options.chip));
  return result;
}
