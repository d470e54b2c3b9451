//===- Decompose.cpp - Ops into their definitions -------------------------===//

#include "Definitions.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "quant-opt/Conversion/Passes.h"

namespace quant_opt {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static SmallVector<Value> decompose(ImplicitLocOpBuilder &b,
                                    FusedGenericOp op) {
  IRMapping mapping;
  mapping.map(op.getBody()->getArguments(), op.getInputs());
  for (Operation &nested : op.getBody()->without_terminator())
    b.clone(nested, mapping);
  return llvm::map_to_vector(
      op.getYielded(), [&](Value value) { return mapping.lookup(value); });
}

/// Whether `op` is part of how a matmul gets its operands.
static bool servesMatmul(Operation *op) {
  auto input = dyn_cast<DequantizeOp>(op);
  return isa<MatmulOp, PairRecordsOp, RepackOp, RepackPanelsOp, SortGroupsOp>(
             op) ||
         (input && input.getFormat().getBits() == 8 &&
          llvm::all_of(op->getUsers(), llvm::IsaPred<FusedMatmulOp>));
}

/// A repack decodes such a weight itself, so that it is written only once.
static bool isOnlyRepacked(Operation *op) {
  return isa<DequantizeOp>(op) && op->hasOneUse() &&
         isa<RepackOp>(*op->user_begin());
}

namespace {

struct Decompose : quant_opt::impl::DecomposePassBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](Operation *op) {
      if ((keepFused && isa<FusedMatmulOp, FusedGenericOp>(op)) ||
          (keepWeights && servesMatmul(op)) || isOnlyRepacked(op))
        return;
      TypeSwitch<Operation *>(op)
          .Case<DequantizeOp, FusedGenericOp, FusedMatmulOp, GateOp,
                GlobalScaleOp, MatmulOp, PackOp, PairRecordsOp, QuantizeOp,
                RepackOp, RepackPanelsOp, RmsNormOp, RotateGivensOp,
                RotateHadamardOp, SortGroupsOp, SwizzleScalesOp, UnpackOp>(
              [&](auto op) {
                if (op->getNumResults() == 0) {
                  op.emitOpError("expected tensors, got buffers");
                  return signalPassFailure();
                }
                ImplicitLocOpBuilder b(op.getLoc(), op);
                Operation *source = op->getOperand(0).getDefiningOp();
                bool takesSource = source && isOnlyRepacked(source);
                IRRewriter rewriter(b);
                rewriter.replaceOp(op, decompose(b, op));
                if (takesSource)
                  rewriter.eraseOp(source);
              });
    });
  }
};

} // namespace
