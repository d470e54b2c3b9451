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

/// Adds all that must run after `op`, as far as `end`. What shares a launch
/// runs together.
static void addDependents(Operation *op, Operation *end,
                          DenseSet<Operation *> &dependents) {
  SmallVector<Operation *> pending = {op};
  auto add = [&](Operation *next) {
    if (next && !end->isBeforeInBlock(next) && dependents.insert(next).second)
      pending.push_back(next);
  };
  while (!pending.empty()) {
    op = pending.pop_back_val();
    for (Operation *user : op->getUsers())
      add(op->getBlock()->findAncestorOpInBlock(*user));
    for (Operation *mate : {op->getPrevNode(), op->getNextNode()})
      if (mate && getLaunch(op) && getLaunch(mate) == getLaunch(op))
        add(mate);
  }
}

static bool canShare(FusedMatmulOp matmul) {
  return matmul.getResult() && !matmul.getSchedule() && !matmul.hasPanels() &&
         !getLaunch(matmul);
}

/// Moves the members of `first`'s launch to the last of them, and what depends
/// on them behind it. They are among `kin`, the matmuls of its source.
static bool share(FusedMatmulOp first, ArrayRef<Operation *> kin,
                  Attribute number) {
  Operation *end =
      *llvm::max_element(kin, [](Operation *one, Operation *other) {
        return one->isBeforeInBlock(other);
      });
  SmallVector<Operation *> members = {first};
  DenseSet<Operation *> dependents;
  addDependents(first, end, dependents);
  for (Operation *op = first->getNextNode();
       op != end->getNextNode() && members.size() < kMaxMembers;
       op = op->getNextNode()) {
    if (dependents.contains(op) && !isMemoryEffectFree(op))
      break;
    auto other = dyn_cast<FusedMatmulOp>(op);
    if (!other || !canShare(other) || dependents.contains(op) ||
        other.getDiagonal() != first.getDiagonal() ||
        other.isNarrow() != first.isNarrow() ||
        other.hasGroupScales() != first.hasGroupScales() ||
        !llvm::is_contained(kin, op))
      continue;
    members.push_back(op);
    addDependents(op, end, dependents);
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
    using Origin = std::pair<Block *, Value>;
    SmallVector<std::pair<FusedMatmulOp, Origin>> matmuls;
    DenseMap<Origin, SmallVector<Operation *>> kin;
    getOperation().walk([&](FusedMatmulOp matmul) {
      if (!canShare(matmul))
        return;
      Origin origin = {matmul->getBlock(), getSource(matmul)};
      matmuls.emplace_back(matmul, origin);
      kin[origin].push_back(matmul);
    });
    int32_t launches = 0;
    for (auto [matmul, origin] : matmuls)
      if (canShare(matmul) &&
          share(matmul, kin[origin],
                Builder(matmul).getI32IntegerAttr(launches)))
        ++launches;
  }
};

} // namespace
