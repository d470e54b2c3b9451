//===- Generics.cpp - Linalg ops from scalar rules ------------------------===//

#include "quant-opt/Support/Generics.h"

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Emit.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;
using utils::IteratorType;

Value quant_opt::buildGeneric(ImplicitLocOpBuilder &b, ValueRange inputs,
                              Value init, ArrayRef<AffineMap> maps,
                              BodyFn body) {
  SmallVector<IteratorType> iterators;
  for (unsigned dim = 0; dim < maps.back().getNumDims(); ++dim)
    iterators.push_back(maps.back().isFunctionOfDim(dim)
                            ? IteratorType::parallel
                            : IteratorType::reduction);
  return linalg::GenericOp::create(
             b, init.getType(), inputs, init, maps, iterators,
             [&](OpBuilder &builder, Location loc, ValueRange elements) {
               ImplicitLocOpBuilder nested(loc, builder);
               linalg::YieldOp::create(nested, body(nested, elements));
             })
      .getResult(0);
}

static SmallVector<Int, 3> getIndices(ImplicitLocOpBuilder &b, int64_t count) {
  SmallVector<Int, 3> at;
  for (int64_t dim = 0; dim < count; ++dim)
    at.emplace_back(b, linalg::IndexOp::create(b, dim));
  return at;
}

Value quant_opt::tabulate(ImplicitLocOpBuilder &b, Value init,
                          ElementFn element) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  return buildGeneric(b, {}, init, b.getMultiDimIdentityMap(rank),
                      [&](ImplicitLocOpBuilder &b, ValueRange) {
                        return element(b, getIndices(b, rank));
                      });
}

Value quant_opt::accumulate(
    ImplicitLocOpBuilder &b, Value init, Value start, OpFoldResult length,
    function_ref<Value(ImplicitLocOpBuilder &, ArrayRef<Int>, Value)> step) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  AffineMap loops = b.getMultiDimIdentityMap(rank + 1);
  // Only an operand's shape can give the loop its length.
  Value steps = tensor::EmptyOp::create(b, ArrayRef(length), b.getI8Type());
  return buildGeneric(b, steps,
                      linalg::FillOp::create(b, start, init).getResult(0),
                      {loops.getSubMap(rank), loops.dropResult(rank)},
                      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                        return step(b, getIndices(b, rank + 1), elements[1]);
                      });
}

Value quant_opt::getEmpty(ImplicitLocOpBuilder &b, RankedTensorType type,
                          Value like, int64_t divisor) {
  SmallVector<Value> rows;
  if (!type.hasStaticShape())
    rows.push_back(b.createOrFold<arith::CeilDivUIOp>(
        b.createOrFold<tensor::DimOp>(like, 0), Int::index(b, divisor)));
  return tensor::EmptyOp::create(b, type, rows);
}

SmallVector<Value> quant_opt::getDynamicSizes(ImplicitLocOpBuilder &b,
                                              Value tensor) {
  while (auto op = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = op.getTiedOpOperand(cast<OpResult>(tensor))->get();
  SmallVector<Value> sizes;
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(b.createOrFold<tensor::DimOp>(tensor, dim));
  return sizes;
}

Value quant_opt::getElement(ImplicitLocOpBuilder &b, Value tensor,
                            ArrayRef<Int> at) {
  return tensor::ExtractOp::create(b, tensor, SmallVector<Value>(at));
}

Value quant_opt::withSegments(Value tensor, int64_t segments) {
  if (segments > 1)
    tensor.getDefiningOp()->setAttr(
        QuantExtDialect::kSegmentsAttr,
        Builder(tensor.getContext()).getI64IntegerAttr(segments));
  return tensor;
}

Value quant_opt::withThreadTile(Value tensor, ArrayRef<int64_t> tile) {
  tensor.getDefiningOp()->setAttr(
      QuantExtDialect::kThreadTileAttr,
      DenseI64ArrayAttr::get(tensor.getContext(), tile));
  return tensor;
}

Value quant_opt::withWarpTile(Value tensor, ArrayRef<int64_t> tile) {
  tensor.getDefiningOp()->setAttr(
      QuantExtDialect::kWarpTileAttr,
      DenseI64ArrayAttr::get(tensor.getContext(), tile));
  return tensor;
}
