//===- Functions.cpp - The roles of functions and arguments ---------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace quant_opt::ext;

/// Whether `user` takes `use` as a weight, or as a rotation's table.
static bool takesAsWeight(Operation *user, OpOperand &use) {
  auto panels = dyn_cast<RepackPanelsOp>(user);
  return (panels && panels.getWeight()) || isa<RepackOp, SortGroupsOp>(user) ||
         (isa<MatmulOp>(user) && use.getOperandNumber() == 1) ||
         (isa<RotateGivensOp>(user) && use.getOperandNumber() != 0);
}

bool quant_opt::ext::isWeightArgument(BlockArgument argument) {
  Block *body = argument.getOwner();
  if (!body->isEntryBlock() || !isa<FunctionOpInterface>(body->getParentOp()) ||
      argument.use_empty())
    return false;
  SetVector<Value> reached;
  reached.insert(argument);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (auto type = dyn_cast<ShapedType>(reached[i].getType());
        type && !type.hasStaticShape())
      return false;
    for (OpOperand &use : reached[i].getUses()) {
      Operation *user = body->findAncestorOpInBlock(*use.getOwner());
      if (user && takesAsWeight(user, use))
        continue;
      if (!user || user->getNumResults() == 0 ||
          isa<FusedMatmulOp, MatmulOp, RepackPanelsOp>(user) ||
          !isMemoryEffectFree(user))
        return false;
      reached.insert_range(user->getResults());
    }
  }
  return true;
}

bool quant_opt::ext::isPartOfAnother(Operation *function) {
  Attribute name = FlatSymbolRefAttr::get(function);
  return llvm::any_of(*function->getBlock(), [&](Operation &other) {
    return llvm::any_of(QuantExtDialect::kPartAttrs, [&](StringRef role) {
      return other.getDiscardableAttr(role) == name;
    });
  });
}
