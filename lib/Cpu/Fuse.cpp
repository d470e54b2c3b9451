//===- Fuse.cpp - Elementwise ops into their users ------------------------===//

#include "Contraction.h"
#include "quant-opt/Cpu/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace quant_opt::cpu {
#define GEN_PASS_DEF_FUSEPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;
using namespace quant_opt::cpu;
using linalg::GenericOp;

/// Whether to compute `operand` where `user` reads it.
static bool shouldFuse(GenericOp user, OpOperand &operand) {
  auto producer = operand.get().getDefiningOp<GenericOp>();
  if (!producer || producer->getBlock() != user->getBlock() ||
      producer.getNumResults() != 1 || !hasPlainBody(producer) ||
      !linalg::areElementwiseOpsFusable(&operand) ||
      producer.payloadUsesValueFromOperand(producer.getDpsInitOperand(0)))
    return false;
  if (user.getNumReductionLoops() == 0)
    return producer->hasOneUse() && hasPlainBody(user) &&
           user.getMatchingIndexingMap(&operand).isIdentity();
  std::optional<Contraction> matmul = Contraction::match(user);
  return matmul && matmul->isOfWeight(operand) &&
         user.getMatchingIndexingMap(&operand).getNumResults() == 2;
}

/// Returns what replaces `user`, or null if nothing was left to fuse.
static GenericOp fuseOne(IRRewriter &rewriter, GenericOp user) {
  for (OpOperand *operand : user.getDpsInputOperands()) {
    if (!shouldFuse(user, *operand))
      continue;
    // Upstream would keep the result of a producer that has other users.
    Operation *shared = operand->get().getDefiningOp();
    rewriter.setInsertionPoint(user);
    auto producer = cast<GenericOp>(rewriter.clone(*shared));
    rewriter.modifyOpInPlace(user,
                             [&] { operand->set(producer.getResult(0)); });
    if (shared->use_empty())
      rewriter.eraseOp(shared);
    if (!linalg::getPreservedProducerResults(producer, user, operand).empty())
      continue;
    auto fused = linalg::fuseElementwiseOps(rewriter, operand);
    if (failed(fused))
      continue;
    fused->fusedOp->setLoc(user.getLoc());
    rewriter.replaceOp(user, fused->fusedOp);
    rewriter.eraseOp(producer);
    return cast<GenericOp>(fused->fusedOp);
  }
  return nullptr;
}

namespace {
struct Fuse : quant_opt::cpu::impl::FusePassBase<Fuse> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](GenericOp op) {
      while (op)
        op = fuseOne(rewriter, op);
    });
  }
};
} // namespace
