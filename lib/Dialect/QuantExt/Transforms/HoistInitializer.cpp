//===- HoistInitializer.cpp - Repack once ---------------------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/ReadValues.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_HOISTINITIALIZERPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// Adds the ops that compute `value`, in order. Fails unless they start from
/// weights and constants alone.
static bool addSlice(Value value, SetVector<Operation *> &slice) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return isWeightArgument(cast<BlockArgument>(value));
  if (slice.contains(op))
    return true;
  return isMemoryEffectFree(op) &&
         llvm::all_of(quant_opt::getReadValues(op),
                      [&](Value source) { return addSlice(source, slice); }) &&
         slice.insert(op);
}

static bool repacks(Operation *op) {
  auto panels = dyn_cast<RepackPanelsOp>(op);
  return panels ? panels.getWeight()
                : isa<PairRecordsOp, RepackOp, SortGroupsOp>(op);
}

/// Gives `function` the type of its body, and these attributes. To add each
/// argument to the type by itself would take quadratic time and memory.
static void setSignature(func::FuncOp function,
                         ArrayRef<DictionaryAttr> attributes,
                         TypeRange results) {
  function.setFunctionType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(), results));
  function.setAllArgAttrs(attributes);
}

static void hoist(func::FuncOp function, SymbolTable &symbols) {
  SetVector<Operation *> hoisted;
  function.walk([&](Operation *op) {
    SetVector<Operation *> slice;
    if (repacks(op) && addSlice(op->getResult(0), slice))
      hoisted.insert_range(slice);
  });
  if (hoisted.empty())
    return;
  auto isHoisted = [&](Operation *op) {
    while (op && !hoisted.contains(op))
      op = op->getParentOp();
    return op != nullptr;
  };

  IRRewriter rewriter(function);
  auto initializer = func::FuncOp::create(
      rewriter, function.getLoc(), (function.getName() + "_prepare").str(),
      rewriter.getFunctionType({}, {}));
  rewriter.setInsertionPointToStart(initializer.addEntryBlock());
  function->setAttr(QuantExtDialect::kInitializerAttr,
                    FlatSymbolRefAttr::get(symbols.insert(initializer)));

  IRMapping mapping;
  SmallVector<DictionaryAttr> attributes, movedAttributes;
  for (BlockArgument argument : function.getArguments()) {
    NamedAttrList own(function.getArgAttrDict(argument.getArgNumber()));
    own.set(QuantExtDialect::kPositionAttr,
            rewriter.getI32IntegerAttr(
                static_cast<int32_t>(argument.getArgNumber())));
    attributes.push_back(own.getDictionary(function.getContext()));
    if (llvm::none_of(argument.getUsers(), isHoisted))
      continue;
    mapping.map(argument, initializer.front().addArgument(argument.getType(),
                                                          argument.getLoc()));
    movedAttributes.push_back(attributes.back());
  }

  DictionaryAttr prepared = rewriter.getDictionaryAttr(rewriter.getNamedAttr(
      QuantExtDialect::kPreparedAttr, rewriter.getUnitAttr()));
  SmallVector<Value> results;
  for (Operation *op : hoisted) {
    Value result = rewriter.clone(*op, mapping)->getResult(0);
    if (!repacks(op) || llvm::all_of(op->getUsers(), isHoisted))
      continue;
    results.push_back(result);
    attributes.push_back(prepared);
    rewriter.replaceUsesWithIf(
        op->getResult(0),
        function.front().addArgument(result.getType(), op->getLoc()),
        [&](OpOperand &use) { return !isHoisted(use.getOwner()); });
  }
  for (Operation *op : llvm::reverse(hoisted))
    if (op->use_empty())
      rewriter.eraseOp(op);
  func::ReturnOp::create(rewriter, function.getLoc(), results);
  setSignature(initializer, movedAttributes, ValueRange(results).getTypes());
  setSignature(function, attributes, function.getResultTypes());

  BitVector moved(function.getNumArguments());
  for (BlockArgument argument : function.getArguments())
    moved[argument.getArgNumber()] =
        argument.use_empty() && mapping.contains(argument);
  (void)function.eraseArguments(moved);
}

namespace {
struct HoistInitializer
    : ext::impl::HoistInitializerPassBase<HoistInitializer> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    DenseSet<Attribute> excluded;
    module.walk(
        [&](func::CallOp call) { excluded.insert(call.getCalleeAttr()); });
    for (auto function : module.getOps<func::FuncOp>())
      for (StringRef name :
           {QuantExtDialect::kInitializerAttr, QuantExtDialect::kCheckAttr})
        excluded.insert(function->getAttr(name));
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (!excluded.contains(FlatSymbolRefAttr::get(function)) &&
          !function->hasAttr(QuantExtDialect::kInitializerAttr))
        hoist(function, symbols);
  }
};
} // namespace
