//===- Offload.cpp - GPU functions in a host's program --------------------===//

#include "quant-opt/Pipelines/Passes.h"

#include "HostCall.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Pipelines/CompileGpu.h"
#include "quant-opt/Serialization/KernelCache.h"
#include "quant-opt/Serialization/Types.h"

namespace quant_opt {
#define GEN_PASS_DEF_OFFLOADPASS
#include "quant-opt/Pipelines/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

static bool holdsOurOps(func::FuncOp function) {
  return function
      .walk([](Operation *op) {
        return isa_and_present<ext::QuantExtDialect>(op->getDialect())
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static LogicalResult checkSignature(func::FuncOp function) {
  if (function.getNumResults() == 0 ||
      function->hasAttr(ext::QuantExtDialect::kInitializerAttr))
    return function.emitError("expected a function with results, and without "
                              "an initializer, to offload");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    if (!isa<TensorType>(type))
      return function.emitError("expected tensors as the arguments and results "
                                "of a function to offload, got ")
             << type;
    if (failed(translateType(type, function.getLoc())))
      return failure();
  }
  return success();
}

/// Compiling may reshape what a function takes and returns.
static bool haveRanks(TypeRange types, ArrayRef<runtime::TensorType> planned) {
  return llvm::equal(
      types, planned, [](Type type, const runtime::TensorType &other) {
        return cast<ShapedType>(type).getShape().size() == other.shape.size();
      });
}

/// Compiles a copy of `function`, and of what it calls.
static FailureOr<runtime::Module> compile(func::FuncOp function,
                                          const GpuOptions &options,
                                          KernelCache &kernels) {
  OwningOpRef<ModuleOp> copy = function->getParentOfType<ModuleOp>().clone();
  for (auto symbol : copy->getOps<SymbolOpInterface>())
    symbol.setPrivate();
  auto entry = copy->lookupSymbol<func::FuncOp>(function.getName());
  entry.setPublic();
  // Its callers must go before its type changes.
  PassManager prune(function.getContext());
  prune.addPass(createSymbolDCEPass());
  if (failed(prune.run(*copy)))
    return failure();
  takeBytes(entry);
  if (failed(checkSignature(entry)) || failed(fuseForGpu(*copy, options)))
    return failure();
  FailureOr<runtime::Module> compiled = compileFused(*copy, options, kernels);
  if (failed(compiled))
    return failure();
  const runtime::Function &planned = compiled->functions.front();
  if (!haveRanks(function.getArgumentTypes(), planned.arguments) ||
      !haveRanks(function.getResultTypes(), planned.run.results))
    return function.emitError(
        "expected a function to offload to take its rows in one dimension; "
        "collapse the batch in the caller");
  return compiled;
}

namespace {
struct Offload : quant_opt::impl::OffloadPassBase<Offload> {
  using Base::Base;

  GpuOptions getGpuOptions() const {
    return {.chip = chip, .multiprocessors = multiprocessors};
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  FailureOr<SetVector<func::FuncOp>> select(SymbolTable &symbols) {
    ModuleOp module = getOperation();
    SetVector<func::FuncOp> chosen;
    for (const std::string &name : functions) {
      auto function = symbols.lookup<func::FuncOp>(name);
      if (!function || function.isExternal())
        return emitError(module.getLoc(), "expected a function @")
               << name << " with a body to offload";
      chosen.insert(function);
    }
    if (functions.empty())
      chosen.insert_range(
          llvm::make_filter_range(module.getOps<func::FuncOp>(), holdsOurOps));
    return chosen;
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    FailureOr<SetVector<func::FuncOp>> chosen = select(symbols);
    if (failed(chosen))
      return signalPassFailure();
    if (chosen->empty()) {
      emitWarning(module.getLoc(),
                  "no function holds a quant_ext op, so none is offloaded");
      return;
    }

    // One may call another, so all are compiled before any changes.
    KernelCache kernels(/*usesDisk=*/false);
    std::vector<runtime::Module> modules;
    for (func::FuncOp function : *chosen) {
      FailureOr<runtime::Module> compiled =
          compile(function, getGpuOptions(), kernels);
      if (failed(compiled))
        return signalPassFailure();
      modules.push_back(std::move(*compiled));
    }
    for (auto [function, compiled] : llvm::zip(*chosen, modules))
      callRuntime(function, compiled, symbols);
  }
};
} // namespace
