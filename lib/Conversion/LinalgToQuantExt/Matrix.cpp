//===- Matrix.cpp - Formulas as tensors of rank 2 -------------------------===//

#include "Matrix.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Generics.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::raising;

/// The dimensions of `fine` that make up each of `coarse`, if there are such.
static std::optional<SmallVector<ReassociationIndices>>
findGroups(ArrayRef<int64_t> fine, ArrayRef<int64_t> coarse) {
  SmallVector<ReassociationIndices> groups(coarse.size());
  auto next = static_cast<int64_t>(fine.size());
  for (size_t dim = coarse.size(); dim-- > 0;) {
    int64_t size = 1;
    do {
      if (next == 0 || (dim > 0 && ShapedType::isDynamic(fine[next - 1])))
        return std::nullopt;
      groups[dim].insert(groups[dim].begin(), --next);
      if (dim > 0)
        size *= fine[next];
    } while (dim > 0 ? size < coarse[dim] : next > 0);
    if (dim > 0 && size != coarse[dim])
      return std::nullopt;
  }
  return groups;
}

Value raising::reshape(ImplicitLocOpBuilder &b, Value tensor,
                       ArrayRef<OpFoldResult> sizes) {
  auto from = cast<RankedTensorType>(tensor.getType());
  RankedTensorType to = from.clone(decomposeMixedValues(sizes).first);
  if (from == to)
    return tensor;
  if (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          tensor.getDefiningOp()))
    if (Value source = tensor.getDefiningOp()->getOperand(0);
        source.getType() == to && to.getNumDynamicDims() <= 1)
      return source;
  if (auto groups = findGroups(from.getShape(), to.getShape()))
    return tensor::CollapseShapeOp::create(b, to, tensor, *groups);
  if (auto groups = findGroups(to.getShape(), from.getShape()))
    return tensor::ExpandShapeOp::create(b, to, tensor, *groups, sizes);
  SmallVector<ReassociationIndices> all = {
      llvm::to_vector<2>(llvm::seq(from.getRank()))};
  return reshape(b, tensor::CollapseShapeOp::create(b, tensor, all), sizes);
}

static SmallVector<OpFoldResult> getSizesOf(ImplicitLocOpBuilder &b,
                                            Value tensor) {
  return getMixedValues(cast<ShapedType>(tensor.getType()).getShape(),
                        getDynamicSizes(b, tensor), b);
}

Value raising::reshapeLike(ImplicitLocOpBuilder &b, Value tensor, Value like) {
  return reshape(b, tensor, getSizesOf(b, like));
}

SmallVector<OpFoldResult> raising::getExtents(ImplicitLocOpBuilder &b,
                                              linalg::LinalgOp op) {
  SmallVector<OpFoldResult> own = getSizesOf(b, op->getResult(0)), extents;
  AffineMap map = op.getIndexingMapMatchingResult(op->getResult(0));
  for (auto [loop, size] : llvm::enumerate(getLoopSizes(op)))
    extents.push_back(
        ShapedType::isStatic(size)
            ? b.getIndexAttr(size)
            : own[*map.getResultPosition(b.getAffineDimExpr(loop))]);
  return extents;
}

Digits Matrix::getIndex(unsigned axis) const {
  Point loops = tracer->getLoops();
  return flatten(llvm::map_to_vector(
      axes[axis], [&](unsigned loop) { return loops[loop]; }));
}

BlockShape Matrix::getBlock(ArrayRef<Value> formulas) const {
  SmallVector<int64_t> strides = tracer->getStrides(formulas);
  BlockShape block = {1, 1};
  for (unsigned axis : {0, 1}) {
    Digits index = getIndex(axis);
    if (ShapedType::isDynamic(countValues(index)))
      continue;
    for (Digit digit : llvm::reverse(index)) {
      int64_t stride = strides[digit.loop];
      block[axis] *= stride != 0 && digit == index.front()
                         ? stride
                         : std::gcd(stride, digit.size);
      if (stride != 0)
        break;
    }
  }
  return block;
}

SmallVector<OpFoldResult> Matrix::getSizes(ImplicitLocOpBuilder &b,
                                           BlockShape block) const {
  SmallVector<OpFoldResult> sizes;
  for (unsigned axis : {0, 1}) {
    int64_t count = countValues(getIndex(axis));
    if (ShapedType::isStatic(count)) {
      sizes.push_back(b.getIndexAttr(ext::countBlocks(count, block[axis])));
      continue;
    }
    Value product = Int::index(b, 1);
    for (unsigned loop : axes[axis])
      product = b.createOrFold<arith::MulIOp>(
          getValueOrCreateConstantIndexOp(b, b.getLoc(), extents[loop]),
          product);
    sizes.push_back(product);
  }
  return sizes;
}

bool Matrix::isStored(Value formula, BlockShape block) const {
  const Read *read = tracer->getRead(formula);
  auto rows = tracer->divide(getIndex(0), block[0]),
       columns = tracer->divide(getIndex(1), block[1]);
  return read && rows && columns &&
         read->follows(flatten({rows->first, columns->first}));
}

/// The tensor or scalar that `read`, of `element`, is from.
static Value getSource(ImplicitLocOpBuilder &b, const Read &read,
                       Type element) {
  if (read.constant)
    return arith::ConstantOp::create(b, read.constant);
  if (getElementTypeOrSelf(read.source) == element)
    return read.source;
  return quant::StorageCastOp::create(
      b, cast<ShapedType>(read.source.getType()).clone(element), read.source);
}

Value Matrix::tabulate(ImplicitLocOpBuilder &b, ArrayRef<Value> formulas,
                       BlockShape block, Type element, Rule rule) const {
  SetVector<Value> parts = getParts(formulas);
  IRMapping mapping;
  for (Value part : parts)
    if (const Read *read = tracer->getRead(part))
      mapping.map(part, getSource(b, *read, part.getType()));
  SmallVector<Value> sizes =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), extents);

  Value empty = tensor::EmptyOp::create(b, getSizes(b, block), element);
  return quant_opt::tabulate(b, empty, [&](auto &b, ArrayRef<Int> at) {
    SmallVector<Int> loops;
    for (size_t loop = 0; loop < sizes.size(); ++loop)
      loops.push_back(Int::index(b, fixed.empty() ? 0 : fixed[loop]));
    for (unsigned axis : {0, 1}) {
      Int rest = at[axis] * block[axis];
      for (unsigned loop : llvm::reverse(axes[axis])) {
        bool isLast = loop == axes[axis].front();
        loops[loop] = isLast ? rest : rest % sizes[loop];
        rest = isLast ? rest : rest / sizes[loop];
      }
    }
    auto emitIndex = [&](const Digits &digits) {
      Int index = Int::index(b, 0);
      for (auto [loop, stride, size] : digits) {
        Int digit = loops[loop] / stride;
        if (ShapedType::isDynamic(size))
          index = index * sizes[loop] + Value(digit);
        else
          index = index * size + Value(stride * size < tracer->getSizes()[loop]
                                           ? digit % size
                                           : digit);
      }
      return index;
    };
    for (Value part : parts) {
      const Read *read = tracer->getRead(part);
      if (!read)
        b.clone(*part.getDefiningOp(), mapping);
      else if (Value source = mapping.lookup(part);
               isa<TensorType>(source.getType()))
        mapping.map(part, getElement(b, source,
                                     llvm::map_to_vector(read->at, emitIndex)));
    }
    return rule(b, [&](Value formula) { return mapping.lookup(formula); });
  });
}

Value Matrix::materialize(ImplicitLocOpBuilder &b, Value formula, Type element,
                          BlockShape block) const {
  if (formula.getType() == element && isStored(formula, block))
    return reshape(b, getSource(b, *tracer->getRead(formula), element),
                   getSizes(b, block));
  return tabulate(b, formula, block, element, [&](auto &b, Evaluate evaluate) {
    return convertFloat(b, evaluate(formula), element);
  });
}
