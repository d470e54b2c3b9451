//===- Canonicalize.cpp - Simpler forms with the same results -------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace quant_opt::ext;

/// `pack` of `unpack`, and the reverse, unless bits are lost on the way.
template <typename Outer, typename Inner>
static LogicalResult cancelPacking(Outer op, PatternRewriter &rewriter) {
  auto inner = op.getOperand().template getDefiningOp<Inner>();
  if (!inner || inner.getBits() != op.getBits() ||
      inner.getPacking() != op.getPacking() ||
      inner.getOperand().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "its operand is not the reverse");
  unsigned axis = op.getPacking().getAxis();
  RankedTensorType own = op.getType(), between = inner.getType();
  int64_t width = own.getElementTypeBitWidth();
  if (std::is_same_v<Outer, PackOp>
          ? own.getDimSize(axis) * width !=
                between.getDimSize(axis) * op.getBits()
          : width != op.getBits())
    return rewriter.notifyMatchFailure(op, "the two clear some bits");
  rewriter.replaceOp(op, inner.getOperand());
  return success();
}

static LogicalResult dropUnitGlobal(DequantizeOp op,
                                    PatternRewriter &rewriter) {
  if (!op.getGlobal() || !matchPattern(op.getGlobal(), m_OneFloat()))
    return rewriter.notifyMatchFailure(op, "it has no global scale of 1");
  rewriter.modifyOpInPlace(op, [&] {
    op.getGlobalMutable().clear();
    op.setFormatAttr(op.getFormat().withoutGlobal());
  });
  return success();
}

static LogicalResult absorbTranspose(MatmulOp op, PatternRewriter &rewriter) {
  auto transpose = op.getWeight().getDefiningOp<linalg::TransposeOp>();
  if (!transpose || transpose.getPermutation().front() != 1 ||
      !transpose.getInput().getType().hasStaticShape())
    return rewriter.notifyMatchFailure(op, "its weight is no transpose");
  rewriter.modifyOpInPlace(op, [&] {
    op.getWeightMutable().set(transpose.getInput());
    op.setTransposed(!op.getTransposed());
  });
  return success();
}

static LogicalResult skipFill(MatmulOp op, PatternRewriter &rewriter) {
  auto fill = op.getInit().getDefiningOp<linalg::FillOp>();
  if (!fill)
    return rewriter.notifyMatchFailure(op, "its init is not filled");
  rewriter.modifyOpInPlace(
      op, [&] { op.getInitMutable().set(fill.getOutputs().front()); });
  return success();
}

/// Upstream would fold a cast into one of the two operands, whose rows would
/// then differ.
static LogicalResult foldRowCast(MatmulOp op, PatternRewriter &rewriter) {
  int64_t rows = ShapedType::kDynamic;
  for (Value operand : {op.getInput(), op.getInit()})
    if (auto erasing = operand.getDefiningOp<tensor::CastOp>();
        tensor::canFoldIntoConsumerOp(erasing) && ShapedType::isDynamic(rows))
      rows = erasing.getSource().getType().getShape().front();
  RankedTensorType type = op.getType();
  if (ShapedType::isDynamic(rows) || !type.isDynamicDim(0))
    return rewriter.notifyMatchFailure(op, "no cast hides its row count");
  auto refine = [&](TypedValue<RankedTensorType> matrix) {
    return rewriter.createOrFold<tensor::CastOp>(
        op.getLoc(),
        matrix.getType().clone({rows, matrix.getType().getDimSize(1)}), matrix);
  };
  SmallVector<Value> operands = op->getOperands();
  operands.front() = refine(op.getInput());
  operands.back() = refine(op.getInit());
  Operation *refined =
      clone(rewriter, op.getOperation(), operands.back().getType(), operands);
  rewriter.replaceOpWithNewOp<tensor::CastOp>(op, type, refined->getResult(0));
  return success();
}

static LogicalResult dropUnitRotation(RotateHadamardOp op,
                                      PatternRewriter &rewriter) {
  if (op.getBlock() != 1)
    return rewriter.notifyMatchFailure(op, "its blocks are longer than 1");
  rewriter.replaceOp(op, op.getInput());
  return success();
}

/// Keeps no op alive for its shape alone.
static LogicalResult resolveSize(tensor::DimOp op, PatternRewriter &rewriter) {
  auto result = dyn_cast<OpResult>(op.getSource());
  std::optional<int64_t> dim = op.getConstantIndex();
  ReifiedRankedShapedTypeDims shapes;
  if (!result ||
      !isa_and_present<QuantExtDialect>(result.getOwner()->getDialect()) ||
      !dim || *dim < 0 ||
      *dim >= cast<ShapedType>(result.getType()).getRank() ||
      failed(reifyResultShapes(rewriter, result.getOwner(), shapes)))
    return rewriter.notifyMatchFailure(op, "it is no size of an op of ours");
  rewriter.replaceOp(
      op, getValueOrCreateConstantIndexOp(
              rewriter, op.getLoc(), shapes[result.getResultNumber()][*dim]));
  return success();
}

void QuantExtDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  patterns.add(cancelPacking<PackOp, UnpackOp>);
  patterns.add(cancelPacking<UnpackOp, PackOp>);
  patterns.add(dropUnitGlobal);
  patterns.add(absorbTranspose);
  patterns.add(skipFill);
  patterns.add(foldRowCast, /*benefit=*/2);
  patterns.add(dropUnitRotation);
  patterns.add(resolveSize);
}
