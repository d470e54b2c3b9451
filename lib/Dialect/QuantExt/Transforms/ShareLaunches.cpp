//===- ShareLaunches.cpp - Matmuls of one input side by side --------------===//

#include "Source.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_SHARELAUNCHESPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// A kernel has room for the arguments of this many.
static constexpr size_t kMaxMembers = 8;

static Attribute getLaunch(Operation *op) {
  return op->getAttr(QuantExtDialect::kLaunchAttr);
}

/// Adds all that must run after `op`. What shares a launch runs together.
static void addDependents(Operation *op, DenseSet<Operation *> &dependents) {
  for (Operation *use : op->getUsers()) {
    Operation *user = op->getBlock()->findAncestorOpInBlock(*use);
    if (!user || !dependents.insert(user).second)
      continue;
    addDependents(user, dependents);
    for (Operation &mate : *op->getBlock())
      if (getLaunch(user) && getLaunch(&mate) == getLaunch(user) &&
          dependents.insert(&mate).second)
        addDependents(&mate, dependents);
  }
}

static bool canShare(FusedMatmulOp matmul) {
  return matmul.getResult() && !matmul.getSchedule() && !matmul.hasPanels() &&
         !getLaunch(matmul);
}

/// Moves the members of `first`'s launch to the last of them, and what depends
/// on them behind it.
static bool share(FusedMatmulOp first, Attribute number) {
  SmallVector<Operation *> members = {first};
  DenseSet<Operation *> dependents;
  addDependents(first, dependents);
  for (Operation *op = first->getNextNode(); op && members.size() < kMaxMembers;
       op = op->getNextNode()) {
    if (dependents.contains(op) && !isMemoryEffectFree(op))
      break;
    auto other = dyn_cast<FusedMatmulOp>(op);
    if (!other || !canShare(other) || dependents.contains(op) ||
        other.getDiagonal() != first.getDiagonal() ||
        other.isNarrow() != first.isNarrow() ||
        other.hasGroupScales() != first.hasGroupScales() ||
        getSource(other) != getSource(first))
      continue;
    members.push_back(op);
    addDependents(op, dependents);
  }
  if (members.size() == 1)
    return false;

  IRRewriter rewriter(first);
  Operation *last = members.back();
  SmallVector<Operation *> delayed;
  for (Operation *op = first; op != last; op = op->getNextNode())
    if (dependents.contains(op))
      delayed.push_back(op);
  for (Operation *op : llvm::reverse(delayed))
    rewriter.moveOpAfter(op, last);
  for (Operation *member : members) {
    if (member != last)
      rewriter.moveOpBefore(member, last);
    rewriter.modifyOpInPlace(
        member, [&] { member->setAttr(QuantExtDialect::kLaunchAttr, number); });
  }
  return true;
}

namespace {

struct ShareLaunches : ext::impl::ShareLaunchesPassBase<ShareLaunches> {
  void runOnOperation() override {
    SmallVector<FusedMatmulOp> matmuls;
    getOperation().walk(
        [&](FusedMatmulOp matmul) { matmuls.push_back(matmul); });
    int32_t launches = 0;
    for (FusedMatmulOp matmul : matmuls)
      if (canShare(matmul) &&
          share(matmul, Builder(matmul).getI32IntegerAttr(launches)))
        ++launches;
  }
};

} // namespace
