//===- Raise.cpp - Upstream ops into ours ---------------------------------===//

#include "Decoding.h"
#include "Patterns.h"
#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Support/EraseUnused.h"

namespace quant_opt {
#define GEN_PASS_DEF_RAISEPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::raising;
using linalg::LinalgOp;

void Replacer::replace(Value old, Value replacement) {
  old.replaceAllUsesWith(replacement);
  suspects.insert(old.getDefiningOp());
  // It may have served only ops that are replaced later.
  suspects.insert(replacement.getDefiningOp());
}

void Replacer::eraseUnused() {
  quant_opt::eraseUnused(std::exchange(suspects, {}));
}

static bool readsCodes(LinalgOp op) {
  return llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
    Tracer tracer(op.getLoc(), op.getShape(input));
    return hasCodes(tracer.trace(input->get(), tracer.getLoops()));
  });
}

namespace {

struct Raise : quant_opt::impl::RaisePassBase<Raise> {
  void runOnOperation() override {
    SmallVector<LinalgOp> ops;
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto generic = dyn_cast<LinalgOp>(op);
      if (generic && generic.hasPureTensorSemantics() && op->getNumResults())
        ops.push_back(generic);
      return generic || isa<ext::FusedGenericOp>(op) ? WalkResult::skip()
                                                     : WalkResult::advance();
    });

    Replacer replacer;
    for (LinalgOp op : ops) {
      if (op->use_empty())
        continue;
      if (!op.getBlock()->getOps<arith::ScalingTruncFOp>().empty())
        emitRemark(op.getLoc(), "this quantization is not raised: its scale is "
                                "not a quarter of each block's absolute "
                                "maximum, for codes of f4E2M1FN");
      if (op.getNumReductionLoops() == 0)
        continue;
      if (op.getNumDpsInputs() < 2) {
        raiseQuantization(replacer, op);
        continue;
      }
      StringRef obstacle = raiseContraction(replacer, op);
      if (!obstacle.empty() && readsCodes(op))
        emitRemark(op.getLoc(), "this contraction is not raised: ") << obstacle;
    }
    replacer.eraseUnused();
  }
};

} // namespace
