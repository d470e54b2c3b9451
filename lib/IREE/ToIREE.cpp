//===- ToIREE.cpp - Our ops as external dispatches ------------------------===//

#include "quant-opt/IREE/Passes.h"

#include "Dispatches.h"
#include "Stretches.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "quant-opt/Pipelines/CompileGpu.h"
#include "quant-opt/Serialization/KernelCache.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt::iree {
#define GEN_PASS_DEF_TOIREEPASS
#include "quant-opt/IREE/Passes.h.inc"
} // namespace quant_opt::iree

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::iree;

namespace {
/// Compiles the stretches of one host's module, and writes their dispatches.
class Translator {
public:
  Translator(ModuleOp host, GpuOptions options)
      : host(host), options(std::move(options)), symbols(host) {}

  LogicalResult translate(Block &block);

private:
  struct Compiled {
    OwningOpRef<ModuleOp> lowered;
    SmallVector<gpu::GPUModuleOp> kernels;
    runtime::Function function;
  };

  LogicalResult translate(Stretch &stretch);
  const Compiled *compile(OwningOpRef<ModuleOp> module);
  FailureOr<SmallVector<Value>> prepare(ImplicitLocOpBuilder &b,
                                        const Compiled &compiled,
                                        SmallVector<Value> weights);

  ModuleOp host;
  GpuOptions options;
  Symbols symbols;
  KernelCache assembled{/*usesDisk=*/false};
  /// By the function's text, as a model repeats its layers.
  llvm::StringMap<Compiled> known;
};
} // namespace

/// Returns null after a diagnostic.
const Translator::Compiled *Translator::compile(OwningOpRef<ModuleOp> module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module->print(os, OpPrintingFlags().printGenericOpForm());
  if (auto found = known.find(text); found != known.end())
    return &found->second;
  if (failed(fuseForGpu(*module, options)))
    return nullptr;
  FailureOr<runtime::Module> result = compileFused(*module, options, assembled);
  if (failed(result))
    return nullptr;
  auto kernels = llvm::to_vector(module->getOps<gpu::GPUModuleOp>());
  return &(known[text] = {std::move(module), std::move(kernels),
                          std::move(result->functions.front())});
}

/// Returns the prepared weights, as values at `b`.
FailureOr<SmallVector<Value>> Translator::prepare(ImplicitLocOpBuilder &b,
                                                  const Compiled &compiled,
                                                  SmallVector<Value> weights) {
  const runtime::Plan &plan = *compiled.function.prepare;
  auto types = llvm::map_to_vector(
      plan.results, [&](auto &type) -> Type { return getBytesType(b, type); });
  if (!llvm::all_of(weights, isInvariant)) {
    emitWarning(b.getLoc(), "the weights are repacked on every call, as they "
                            "are not all constants or immutable globals");
    return emitPlan(b, plan, compiled.kernels, weights, types, nullptr,
                    symbols);
  }

  // Initializers run in order, and those of the host may call the function.
  Operation *function = b.getBlock()->getParentOp();
  ImplicitLocOpBuilder once(b.getLoc(),
                            host.getBody()->findAncestorOpInBlock(*function));
  enterInitializer(once);
  for (Value &weight : weights)
    weight = cloneInvariant(once, weight);
  FailureOr<SmallVector<Value>> prepared =
      emitPlan(once, plan, compiled.kernels, weights, types, nullptr, symbols);
  if (failed(prepared))
    return failure();
  for (Value &value : *prepared) {
    Operation *global = symbols.addGlobal(b.getLoc(), value.getType());
    createStore(once, value, global);
    value = createLoad(b, global);
  }
  return prepared;
}

LogicalResult Translator::translate(Stretch &stretch) {
  if (stretch.outputs.empty()) {
    replaceStretch(stretch, {});
    return success();
  }
  const Compiled *compiled = compile(std::move(stretch.module));
  if (!compiled)
    return failure();
  auto select = [&](ArrayRef<uint32_t> positions) {
    return llvm::map_to_vector<6>(
        positions, [&](uint32_t i) { return stretch.inputs[i]; });
  };
  ImplicitLocOpBuilder b(stretch.ops.front()->getLoc(), stretch.ops.back());
  const runtime::Function &function = compiled->function;
  SmallVector<Value> inputs = select(function.callArguments);
  if (function.prepare) {
    FailureOr<SmallVector<Value>> prepared =
        prepare(b, *compiled, select(function.weightArguments));
    if (failed(prepared))
      return failure();
    inputs.append(*prepared);
  }
  FailureOr<SmallVector<Value>> results =
      emitPlan(b, function.run, compiled->kernels, inputs,
               ValueRange(stretch.outputs).getTypes(), stretch.rows, symbols);
  if (failed(results))
    return failure();
  replaceStretch(stretch, *results);
  return success();
}

LogicalResult Translator::translate(Block &block) {
  while (true) {
    FailureOr<Stretch> stretch = takeStretch(block);
    if (failed(stretch))
      return failure();
    if (stretch->ops.empty())
      return success();
    if (failed(translate(*stretch)))
      return failure();
  }
}

namespace {
struct ToIREE : iree::impl::ToIREEPassBase<ToIREE> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!getContext().allowsUnregisteredDialects()) {
      emitError(module.getLoc(), "expected --allow-unregistered-dialect, to "
                                 "write IREE's ops");
      return signalPassFailure();
    }
    FailureOr<TargetInfo> target = lookupTarget(module, chip);
    if (failed(target))
      return signalPassFailure();

    SetVector<Block *> blocks;
    module.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isOurs(op))
        return WalkResult::advance();
      blocks.insert(op->getBlock());
      return WalkResult::skip();
    });
    if (blocks.empty())
      emitWarning(module.getLoc(), "the module holds no quant_ext op, so IREE "
                                   "gets none of our kernels");

    Translator translator(module,
                          {.chip = (target->chip + kPlainLaunches).str(),
                           .multiprocessors = multiprocessors,
                           .assembleFor = target->chip.str()});
    for (Block *block : blocks)
      if (failed(translator.translate(*block)))
        return signalPassFailure();

    // Launches repeat much of their arithmetic.
    IRRewriter rewriter(&getContext());
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(),
                                  module);
  }
};
} // namespace
