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
  if (matchPattern(value, m_Constant()))
    return true;
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getOwner()->isEntryBlock() &&
         isa<func::FuncOp>(argument.getOwner()->getParentOp()) &&
         llvm::all_of(argument.getUsers(),
                      llvm::IsaPred<RepackOp, DequantizeOp>);
}

static BlockArgument appendArgument(func::FuncOp function, Type type,
                                    Location loc, DictionaryAttr attributes) {
  (void)function.insertArgument(function.getNumArguments(), type, attributes,
                                loc);
  return function.getArguments().back();
}

static void hoist(func::FuncOp function, SymbolTable &symbols) {
  SmallVector<RepackOp> repacks;
  function.walk([&](RepackOp repack) {
    if (llvm::all_of(repack->getOperands(), isWeight))
      repacks.push_back(repack);
  });
  if (repacks.empty())
    return;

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
    if (llvm::any_of(argument.getUsers(), [&](Operation *user) {
          return llvm::is_contained(repacks, user);
        }))
      mapping.map(argument, appendArgument(initializer, argument.getType(),
                                           argument.getLoc(),
                                           function.getArgAttrDict(position)));
  }

  DictionaryAttr prepared = rewriter.getDictionaryAttr(rewriter.getNamedAttr(
      QuantExtDialect::kPreparedAttr, rewriter.getUnitAttr()));
  SmallVector<Value> results;
  for (RepackOp repack : repacks) {
    for (Value operand : repack->getOperands())
      if (!mapping.contains(operand))
        rewriter.clone(*operand.getDefiningOp(), mapping);
    results.push_back(rewriter.clone(*repack, mapping)->getResult(0));
    rewriter.replaceOp(repack, appendArgument(function, repack.getType(),
                                              repack.getLoc(), prepared));
  }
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
