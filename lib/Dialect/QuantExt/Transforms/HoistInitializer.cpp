//===- HoistInitializer.cpp - Repack once ---------------------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_HOISTINITIALIZERPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static bool isWeight(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return matchPattern(value, m_Constant()) ||
         (argument && isWeightArgument(argument));
}

static BlockArgument appendArgument(func::FuncOp function, Type type,
                                    Location loc, DictionaryAttr attributes) {
  (void)function.insertArgument(function.getNumArguments(), type, attributes,
                                loc);
  return function.getArguments().back();
}

static void hoist(func::FuncOp function, SymbolTable &symbols) {
  SetVector<Operation *> hoisted;
  function.walk([&](Operation *op) {
    if (isa<RepackOp, SortGroupsOp>(op) &&
        llvm::all_of(op->getOperands(), [&](Value value) {
          return isWeight(value) || hoisted.contains(value.getDefiningOp());
        }))
      hoisted.insert(op);
  });
  if (hoisted.empty())
    return;
  auto isHoisted = [&](Operation *op) { return hoisted.contains(op); };

  IRRewriter rewriter(function);
  auto initializer = func::FuncOp::create(
      rewriter, function.getLoc(), (function.getName() + "_prepare").str(),
      rewriter.getFunctionType({}, {}));
  rewriter.setInsertionPointToStart(initializer.addEntryBlock());
  function->setAttr(QuantExtDialect::kInitializerAttr,
                    FlatSymbolRefAttr::get(symbols.insert(initializer)));

  IRMapping mapping;
  for (BlockArgument argument : function.getArguments()) {
    unsigned position = argument.getArgNumber();
    function.setArgAttr(position, QuantExtDialect::kPositionAttr,
                        rewriter.getI32IntegerAttr(position));
    if (llvm::any_of(argument.getUsers(), isHoisted))
      mapping.map(argument, appendArgument(initializer, argument.getType(),
                                           argument.getLoc(),
                                           function.getArgAttrDict(position)));
  }

  DictionaryAttr prepared = rewriter.getDictionaryAttr(rewriter.getNamedAttr(
      QuantExtDialect::kPreparedAttr, rewriter.getUnitAttr()));
  SmallVector<Value> results;
  for (Operation *op : hoisted) {
    for (Value operand : op->getOperands())
      if (!mapping.contains(operand))
        rewriter.clone(*operand.getDefiningOp(), mapping);
    Value result = rewriter.clone(*op, mapping)->getResult(0);
    if (llvm::all_of(op->getUsers(), isHoisted))
      continue;
    results.push_back(result);
    rewriter.replaceUsesWithIf(
        op->getResult(0),
        appendArgument(function, result.getType(), op->getLoc(), prepared),
        [&](OpOperand &use) { return !isHoisted(use.getOwner()); });
  }
  for (Operation *op : llvm::reverse(hoisted))
    rewriter.eraseOp(op);
  func::ReturnOp::create(rewriter, function.getLoc(), results);
  initializer.setType(rewriter.getFunctionType(initializer.getArgumentTypes(),
                                               ValueRange(results).getTypes()));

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
    // This also passes over initializers, which their functions name.
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (SymbolTable::symbolKnownUseEmpty(function, module) &&
          !function->hasAttr(QuantExtDialect::kInitializerAttr))
        hoist(function, symbols);
  }
};
} // namespace
