//===- LayerOps.cpp - Verifiers of what layers compute --------------------===//

#include "Verify.h"
#include "quant-opt/Dialect/QuantExt/IR/Hadamard.h"
#include "quant-opt/Support/Emit.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

LogicalResult MatmulOp::verify() {
  RankedTensorType input = getInput().getType();
  RankedTensorType weight = getWeight().getType();
  int64_t depth = weight.getDimSize(getTransposed() ? 1 : 0);
  int64_t columns = weight.getDimSize(getTransposed() ? 0 : 1);
  if (input.getElementType() != weight.getElementType())
    return emitOpError("expected a weight of the input's type ")
           << input.getElementType() << ", got " << weight.getElementType();
  int64_t rows = input.getDimSize(0);
  if (failed(verifyShape(*this, "input", getInput(), {rows, depth})) ||
      failed(verifyShape(*this, "result", getInit(), {rows, columns})))
    return failure();
  return getBias() ? verifyShape(*this, "bias", getBias(), columns) : success();
}

SmallVector<AffineMap> MatmulOp::getFactorMaps(MLIRContext *context,
                                               bool transposed) {
  AffineMap loops = AffineMap::getMultiDimIdentityMap(3, context);
  return {loops.getSubMap({0, 2}),
          transposed ? loops.getSubMap({1, 2}) : loops.getSubMap({2, 1})};
}

SmallVector<AffineMap> MatmulOp::getExtraMaps() {
  return SmallVector<AffineMap>(
      getExtras().size(),
      AffineMap::get(2, 0, getAffineDimExpr(1, getContext())));
}

Value MatmulOp::buildEpilogue(ImplicitLocOpBuilder &b, ValueRange arguments) {
  Value total = arguments.front();
  for (Value bias : arguments.drop_front())
    total =
        arith::AddFOp::create(b, total, convertFloat(b, bias, total.getType()));
  return convertFloat(b, total, getType().getElementType());
}

/// Fails on `op` unless its rows are static and fall into parts of `size`.
static LogicalResult verifyWidth(Operation *op, int64_t size) {
  int64_t width = cast<ShapedType>(op->getResultTypes().front()).getDimSize(1);
  if (width > 0 && width % size == 0)
    return success();
  return op->emitOpError("expected a static width that is a multiple of ")
         << size << ", got " << formatShape(width);
}

LogicalResult RotateGivensOp::verify() {
  int64_t group = getGroupAttr().getInt(), width = getType().getDimSize(1);
  int64_t rounds = getPairs().getType().getDimSize(0);
  if (group % 2 != 0)
    return emitOpError("expected groups of an even size, got ") << group;
  // Rounds are unrolled, in a time that grows with their square.
  constexpr int64_t kMaxGroup = 4096, kMaxRounds = 64;
  return success(
      succeeded(verifyAtMost(*this, "channels in a group", group, kMaxGroup)) &&
      succeeded(verifyAtMost(*this, "rounds", rounds, kMaxRounds)) &&
      succeeded(verifyWidth(*this, group)) &&
      succeeded(verifyShape(*this, "pairs", getPairs(), {rounds, width})) &&
      succeeded(
          verifyShape(*this, "angles", getAngles(), {rounds, width / 2})) &&
      succeeded(verifyShape(*this, "scales", getScales(), {1, width})));
}

LogicalResult RotateHadamardOp::verify() {
  int64_t block = getBlockAttr().getInt();
  if (getHadamardFactor(block) == 0)
    return emitOpError("expected a block that has a Hadamard matrix: a power "
                       "of two times 1, 12, "
                       "20, 28, 36, 52, 60, 108, 140, 156 or 172, got ")
           << block;
  constexpr int64_t kMaxBlock = 1 << 20;
  return success(
      succeeded(verifyAtMost(*this, "channels in a block", block, kMaxBlock)) &&
      succeeded(verifyWidth(*this, block)));
}

LogicalResult GateOp::verify() {
  SmallVector<int64_t> shape(getType().getShape());
  if (getLimit() && !(getLimit()->convertToFloat() > 0))
    return emitOpError("expected a positive limit, got ") << getLimitAttr();
  if (failed(verifyShape(*this, "value", getValue(), shape)))
    return failure();
  if (getGate().getType().getDimSize(1) == 1)
    shape[1] = 1;
  return verifyShape(*this, "gate", getGate(), shape);
}

LogicalResult RmsNormOp::verify() {
  return success(succeeded(verifyWidth(*this, 1)) &&
                 succeeded(verifyShape(*this, "weight", getWeight(),
                                       getType().getDimSize(1))));
}
