//===- SlicingModels.cpp - Tiles of any size, from whole granules ---------===//
//
// An op cannot start inside a word or a block, and its widths are static. A
// tile that breaks those rules is cut from the op on a slightly larger window:
//
//   granules  |       |       |       |       |
//   tile                 [-------)
//   window            [---------------)
//
//===----------------------------------------------------------------------===//

#include "Slicing.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace quant_opt::ext;

static bool isMultiple(OpFoldResult index, int64_t of) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant % of == 0;
  if (of == 1)
    return true;
  auto value = cast<Value>(index);
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>())
    return apply.getMap().getResult(0).isMultipleOf(of);
  auto loop =
      dyn_cast<LoopLikeOpInterface>(value.getParentBlock()->getParentOp());
  if (!loop || !loop.getLoopInductionVars() || !loop.getLoopLowerBounds() ||
      !loop.getLoopSteps())
    return false;
  return llvm::any_of(llvm::zip(*loop.getLoopInductionVars(),
                                *loop.getLoopLowerBounds(),
                                *loop.getLoopSteps()),
                      [&](auto parts) {
                        auto [counter, start, step] = parts;
                        return counter == value && isMultiple(start, of) &&
                               isMultiple(step, of);
                      });
}

namespace {

struct Box {
  SmallVector<OpFoldResult> offsets, sizes;
};

class Slicer {
public:
  Slicer(Operation *op, OpBuilder &builder)
      : op(op), b(op->getLoc(), builder), slicing(getSlicing(op)) {}

  SmallVector<Range> getDomain();
  /// The elements that some steps of the loops cover.
  Box fromSteps(Box steps);
  /// The elements that a part of result `number` comes from.
  Box fromResult(unsigned number, Box part);
  /// The part of result `number` that `elements` give.
  Box toResult(unsigned number, const Box &elements) {
    return locate(op->getResult(number), slicing.results[number], elements);
  }
  /// Computes `elements`, and cuts out a part of each result that is listed.
  TilingResult emit(const Box &elements,
                    ArrayRef<std::pair<unsigned, Box>> parts);

private:
  OpFoldResult apply(AffineExpr expr, ArrayRef<OpFoldResult> operands) {
    return affine::makeComposedFoldedAffineApply(b, b.getLoc(), expr, operands);
  }
  Box locate(Value tensor, ArrayRef<Run> runs, const Box &elements);
  Box getWindow(Box elements);
  Operation *cut(Value tensor, const Box &part) {
    SmallVector<OpFoldResult> strides(part.sizes.size(), b.getIndexAttr(1));
    return tensor::ExtractSliceOp::create(b, tensor, part.offsets, part.sizes,
                                          strides);
  }

  Operation *op;
  ImplicitLocOpBuilder b;
  Slicing slicing;
  AffineExpr x = b.getAffineDimExpr(0);
};

} // namespace

SmallVector<Range> Slicer::getDomain() {
  SmallVector<Range> domain;
  for (unsigned axis : {0, 1}) {
    // An op's own result cannot give the bounds of the loops that replace it.
    Value like = slicing.elements.getDefiningOp() == op ? op->getOperand(0)
                                                        : slicing.elements;
    OpFoldResult size = b.getIndexAttr(slicing.getSize(axis));
    if (ShapedType::isDynamic(slicing.getSize(axis)))
      size = tensor::getMixedSize(b, b.getLoc(), like, axis);
    domain.push_back({b.getIndexAttr(0),
                      apply(x.ceilDiv(slicing.getStep(axis)), size),
                      b.getIndexAttr(1)});
  }
  return domain;
}

Box Slicer::fromSteps(Box steps) {
  for (unsigned axis : {0, 1})
    for (OpFoldResult *index : {&steps.offsets[axis], &steps.sizes[axis]})
      if (slicing.getStep(axis) != 1)
        *index = apply(x * slicing.getStep(axis), *index);
  return steps;
}

Box Slicer::fromResult(unsigned number, Box part) {
  for (auto [axis, run] : llvm::enumerate(slicing.results[number])) {
    if (run.per == run.count)
      continue;
    part.offsets[axis] =
        apply((x * run.per).floorDiv(run.count), part.offsets[axis]);
    part.sizes[axis] =
        apply((x * run.per).ceilDiv(run.count) + (run.count > 1 ? 1 : 0),
              part.sizes[axis]);
  }
  return part;
}

Box Slicer::locate(Value tensor, ArrayRef<Run> runs, const Box &elements) {
  Box part;
  for (auto [dim, run] : llvm::enumerate(runs)) {
    if (!run.axis) {
      part.offsets.push_back(b.getIndexAttr(0));
      part.sizes.push_back(tensor::getMixedSize(b, b.getLoc(), tensor,
                                                static_cast<int64_t>(dim)));
      continue;
    }
    auto scale = [&](OpFoldResult index) {
      return run.count == run.per
                 ? index
                 : apply((x * run.count).ceilDiv(run.per), index);
    };
    // An axis that is one step starts at 0, though its ratio is not exact.
    bool isWhole = slicing.getStep(*run.axis) == slicing.getSize(*run.axis);
    part.offsets.push_back(isWhole ? b.getIndexAttr(0)
                                   : scale(elements.offsets[*run.axis]));
    part.sizes.push_back(scale(elements.sizes[*run.axis]));
  }
  return part;
}

Box Slicer::getWindow(Box elements) {
  for (unsigned axis : {0, 1}) {
    OpFoldResult &offset = elements.offsets[axis], &size = elements.sizes[axis];
    int64_t granule = slicing.granule[axis], total = slicing.getSize(axis);
    if (ShapedType::isDynamic(total) ||
        (axis == 0 && granule == 1 && slicing.allowsDynamicRows))
      continue;
    bool isAligned = isMultiple(offset, granule);
    std::optional<int64_t> known = getConstantIntValue(size);
    if (isAligned && known && *known % granule == 0 && *known < total)
      continue;
    int64_t length =
        ValueBoundsConstraintSet::computeConstantBound(
            presburger::BoundType::UB, size, nullptr, /*closedUB=*/true)
            .value_or(total);
    length += isAligned ? 0 : granule - 1;
    length = countBlocks(length, granule) * granule + total % granule;
    size = b.getIndexAttr(std::min(length, total));
    offset = length >= total
                 ? b.getIndexAttr(0)
                 : affine::makeComposedFoldedAffineMin(
                       b, b.getLoc(),
                       AffineMap::get(1, 0,
                                      {x.floorDiv(granule) * granule,
                                       b.getAffineConstantExpr(total - length)},
                                      b.getContext()),
                       offset);
  }
  return elements;
}

TilingResult Slicer::emit(const Box &elements,
                          ArrayRef<std::pair<unsigned, Box>> parts) {
  Box window = getWindow(elements);
  auto isSame = [](const Box &first, const Box &second) {
    return isEqualConstantIntOrValueArray(first.offsets, second.offsets) &&
           isEqualConstantIntOrValueArray(first.sizes, second.sizes);
  };
  TilingResult tiled;
  SmallVector<Value> operands = op->getOperands();
  for (auto [use, runs] : llvm::zip(op->getOpOperands(), slicing.operands)) {
    Value &operand = operands[use.getOperandNumber()];
    if (runs.empty())
      continue;
    Box part = locate(operand, runs, window);
    // A window must not write what belongs to other tiles.
    if (auto filling = dyn_cast<DestinationStyleOpInterface>(op);
        filling && filling.isDpsInit(&use) && !isSame(window, elements)) {
      operand =
          tensor::EmptyOp::create(b, part.sizes, getElementTypeOrSelf(operand));
      continue;
    }
    tiled.generatedSlices.push_back(cut(operand, part));
    operand = tiled.generatedSlices.back()->getResult(0);
  }

  SmallVector<Box> computed;
  SmallVector<Type> types;
  for (OpResult result : op->getResults()) {
    computed.push_back(toResult(result.getResultNumber(), window));
    types.push_back(
        cast<ShapedType>(result.getType())
            .clone(decomposeMixedValues(computed.back().sizes).first));
  }
  tiled.tiledOps = {mlir::clone(b, op, types, operands)};
  for (const auto &[number, part] : parts) {
    Value result = tiled.tiledOps.front()->getResult(number);
    Box inner = part;
    for (auto [offset, start] :
         llvm::zip(inner.offsets, computed[number].offsets))
      offset = apply(x - b.getAffineDimExpr(1), {offset, start});
    bool isAll =
        llvm::all_of(inner.offsets, isZeroInteger) &&
        isEqualConstantIntOrValueArray(inner.sizes, computed[number].sizes);
    tiled.tiledValues.push_back(isAll ? result
                                      : cut(result, inner)->getResult(0));
  }
  return tiled;
}

static Box getBox(ArrayRef<OpFoldResult> offsets,
                  ArrayRef<OpFoldResult> sizes) {
  return {llvm::to_vector(offsets), llvm::to_vector(sizes)};
}

namespace {
template <typename Op>
struct SlicingModel : TilingInterface::ExternalModel<SlicingModel<Op>, Op> {
  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *) const {
    return SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel);
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    return Slicer(op, b).getDomain();
  }

  FailureOr<TilingResult>
  getTiledImplementation(Operation *op, OpBuilder &b,
                         ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes) const {
    Slicer slicer(op, b);
    Box elements = slicer.fromSteps(getBox(offsets, sizes));
    SmallVector<std::pair<unsigned, Box>> parts;
    for (unsigned number = 0; number < op->getNumResults(); ++number)
      parts.emplace_back(number, slicer.toResult(number, elements));
    return slicer.emit(elements, parts);
  }

  LogicalResult
  getResultTilePosition(Operation *op, OpBuilder &b, unsigned number,
                        ArrayRef<OpFoldResult> offsets,
                        ArrayRef<OpFoldResult> sizes,
                        SmallVector<OpFoldResult> &resultOffsets,
                        SmallVector<OpFoldResult> &resultSizes) const {
    Slicer slicer(op, b);
    Box part =
        slicer.toResult(number, slicer.fromSteps(getBox(offsets, sizes)));
    resultOffsets = part.offsets;
    resultSizes = part.sizes;
    return success();
  }

  FailureOr<TilingResult>
  generateResultTileValue(Operation *op, OpBuilder &b, unsigned number,
                          ArrayRef<OpFoldResult> offsets,
                          ArrayRef<OpFoldResult> sizes) const {
    Slicer slicer(op, b);
    Box part = getBox(offsets, sizes);
    return slicer.emit(slicer.fromResult(number, part), {{number, part}});
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<SlicingModel<Ops>>(*context), ...);
}

void quant_opt::ext::attachSlicingModels(MLIRContext *context) {
  attach<DequantizeOp, GateOp, MatmulOp, PackOp, QuantizeOp, RmsNormOp,
         RotateGivensOp, RotateHadamardOp, UnpackOp>(context);
}
