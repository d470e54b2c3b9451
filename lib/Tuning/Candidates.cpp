//===- Candidates.cpp - A function with other plans -----------------------===//

#include "Candidates.h"

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Pipelines/CompileGpu.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Serialization/Report.h"
#include "quant-opt/Target/TargetInfo.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using quant_opt::ext::QuantExtDialect;

namespace quant_opt::tuning {
namespace {

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os);
  return text;
}

/// Plans round weights and order sums differently. Where a matmul's result is
/// quantized, that can also move a value to the next code.
double findTolerance(ModuleOp module) {
  double tolerance = 4e-3;
  bool hasMultiplied = false;
  module.walk([&](Operation *op) {
    auto dequantize = dyn_cast<ext::DequantizeOp>(op);
    if (hasMultiplied &&
        (isa<ext::QuantizeOp>(op) ||
         (dequantize && !isa<BlockArgument>(dequantize.getCodes()))))
      tolerance = 0.1;
    hasMultiplied |= isa<ext::MatmulOp, ext::FusedMatmulOp>(op);
    for (Type type : op->getResultTypes())
      if (getElementTypeOrSelf(type).isBF16())
        tolerance = std::max(tolerance, 3e-2);
  });
  return tolerance;
}

void emptyInitializers(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    auto name = function->getAttrOfType<FlatSymbolRefAttr>(
        QuantExtDialect::kInitializerAttr);
    auto initializer = name ? module.lookupSymbol<func::FuncOp>(name) : nullptr;
    if (!initializer)
      continue;
    initializer.eraseBody();
    auto b = ImplicitLocOpBuilder::atBlockEnd(initializer.getLoc(),
                                              initializer.addEntryBlock());
    func::ReturnOp::create(
        b, llvm::map_to_vector(
               initializer.getResultTypes(), [&](Type type) -> Value {
                 return tensor::EmptyOp::create(b, type, ValueRange());
               }));
  }
  for (auto step : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (step.isPrivate() && step.symbolKnownUseEmpty(module))
      step.erase();
}

/// Why a lowered `module` does without one of its `plans`; null if it has all.
const char *findRefusal(ModuleOp module, const ext::Plans &plans) {
  std::vector<std::string> used, avoided;
  for (auto source : module.getOps<gpu::GPUModuleOp>())
    if (Attribute schedule = findSchedule(source))
      used.push_back(llvm::to_string(schedule));
  if (auto slow = module->getAttrOfType<ArrayAttr>(QuantExtDialect::kAvoidAttr))
    for (Attribute schedule : slow)
      avoided.push_back(llvm::to_string(schedule));
  for (const auto &byRows : llvm::make_second_range(plans)) {
    for (const ext::Plan &plan : llvm::make_second_range(byRows)) {
      // The kernel of a launch is known by its last matmul's schedule.
      if (plan.schedules.empty())
        continue;
      if (llvm::is_contained(avoided, plan.schedules.back()))
        return "short of registers";
      if (!llvm::is_contained(used, plan.schedules.back()))
        return "does not apply";
    }
  }
  return nullptr;
}

/// Candidates are compiled side by side, so each keeps to its own thread.
void withSource(const std::string &text,
                const std::function<bool(ModuleOp)> &action) {
  withModule(text, "<candidate>", /*usesThreads=*/false, action);
}

} // namespace

Candidates::Candidates(const Program &program, GpuOptions options,
                       int64_t fewestRows)
    : options(std::move(options)) {
  program.withFunction([&](func::FuncOp function) {
    auto module = function->getParentOfType<ModuleOp>();
    tolerance = findTolerance(module);
    if (failed(fuseForGpu(module, this->options)))
      return false;
    OwningOpRef<ModuleOp> light = module.clone();
    emptyInitializers(*light);
    source = print(*light);
    ext::setOnlyRows(module, fewestRows);
    FailureOr<runtime::Module> compiled =
        compileFused(module, this->options, kernels);
    if (succeeded(compiled))
      preparer = std::move(*compiled);
    return succeeded(compiled);
  });
}

Candidates::Base Candidates::compileDefault(int64_t rows, size_t count) {
  Base base{rows, {}, {}, {}};
  withSource(source, [&](ModuleOp module) {
    ext::setOnlyRows(module, rows);
    OwningOpRef<ModuleOp> lowered = module.clone();
    FailureOr<runtime::Module> compiled =
        compileFused(*lowered, options, kernels);
    if (failed(compiled))
      return false;
    if (Attribute avoided = (*lowered)->getAttr(QuantExtDialect::kAvoidAttr))
      module->setAttr(QuantExtDialect::kAvoidAttr, avoided);
    base.module = std::move(*compiled);
    base.launches = ext::listPlans(
        module, *lookupTarget(module, options.chip, options.multiprocessors),
        rows, count);
    base.source = print(module);
    return true;
  });
  return base;
}

runtime::Module Candidates::compile(const Base &base, const ext::Plans &plans) {
  ext::Plans spelled = plans;
  for (const ext::Alternatives &launch : base.launches)
    if (ext::Plan &plan = spelled[launch.problem][launch.rows];
        plan.schedules.empty())
      plan = launch.plans.front();
  FailureOr<runtime::Module> compiled;
  const char *refusal = nullptr;
  withSource(base.source, [&](ModuleOp module) {
    ext::setPlans(module, spelled);
    compiled = compileFused(module, options, kernels);
    refusal = findRefusal(module, plans);
    return succeeded(compiled);
  });
  if (refusal)
    throw runtime::Error(QuantOptErrorCompile, refusal);
  return std::move(*compiled);
}

} // namespace quant_opt::tuning
