//===- ExpandNarrowFloats.cpp - Conversions of 8-bit floats ---------------===//

#include "Elements.h"
#include "Rounding.h"
#include "quant-opt/Conversion/Passes.h"

namespace quant_opt {
#define GEN_PASS_DEF_EXPANDNARROWFLOATSPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

static void expand(Operation *op) {
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
    return;
  Value source = op->getOperand(0);
  Type from = source.getType(), to = op->getResult(0).getType();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  if (!truncation &&
      isa<Float4E2M1FNType, Float8E4M3FNType, Float8E8M0FNUType>(from))
    IRRewriter(b).replaceOp(
        op, convertFloat(b, decodeBits(b, getBits(b, source), from), to));
  else if (truncation && !truncation.getRoundingmode() &&
           isa<Float8E4M3FNType>(to) && !from.isF64())
    IRRewriter(b).replaceOp(
        op, fromBits(b, encodeFloat(b, {b, source}, cast<FloatType>(to)), to));
}

namespace {

struct ExpandNarrowFloats
    : quant_opt::impl::ExpandNarrowFloatsPassBase<ExpandNarrowFloats> {
  void runOnOperation() override { getOperation().walk(expand); }
};

} // namespace
