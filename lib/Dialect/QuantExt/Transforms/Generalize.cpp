//===- Generalize.cpp - Upstream ops into linalg --------------------------===//

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_GENERALIZEPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// Static shapes need no tensor of sizes.
static void regroup(RewriterBase &rewriter, tensor::ReshapeOp op) {
  TensorType from = op.getSource().getType(), to = op.getType();
  if (!from.hasStaticShape() || !to.hasStaticShape() || from.getRank() == 0 ||
      to.getRank() == 0)
    return;
  auto mergeAll = [](TensorType type) -> SmallVector<ReassociationIndices> {
    return {llvm::to_vector<2>(llvm::seq(type.getRank()))};
  };
  Value flat = rewriter.createOrFold<tensor::CollapseShapeOp>(
      op.getLoc(), op.getSource(), mergeAll(from));
  rewriter.replaceOp(op, rewriter.createOrFold<tensor::ExpandShapeOp>(
                             op.getLoc(), to, flat, mergeAll(to)));
}

static void generalize(Operation *op) {
  IRRewriter rewriter(op);
  if (auto generate = dyn_cast<tensor::GenerateOp>(op)) {
    (void)linalg::rewriteInDestinationPassingStyle(rewriter, generate);
  } else if (auto splat = dyn_cast<tensor::SplatOp>(op)) {
    Value empty = tensor::EmptyOp::create(
        rewriter, op->getLoc(), splat.getType(), splat.getDynamicSizes());
    rewriter.replaceOpWithNewOp<linalg::FillOp>(op, splat.getInput(), empty);
  } else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    regroup(rewriter, reshape);
  } else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
             softmax && softmax.hasPureTensorSemantics()) {
    if (FailureOr<SmallVector<Value>> results =
            softmax.decomposeOperation(rewriter);
        succeeded(results))
      rewriter.replaceOp(op, *results);
  }
}

namespace {

struct Generalize : ext::impl::GeneralizePassBase<Generalize> {
  void runOnOperation() override { getOperation().walk(generalize); }
};

} // namespace
