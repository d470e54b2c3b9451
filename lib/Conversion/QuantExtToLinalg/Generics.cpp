//===- Generics.cpp - Linalg ops from scalar rules ------------------------===//

#include "Generics.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace quant_opt;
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

Value quant_opt::tabulate(ImplicitLocOpBuilder &b, Value init,
                          ElementFn element) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  return buildGeneric(b, {}, init, b.getMultiDimIdentityMap(rank),
                      [&](ImplicitLocOpBuilder &b, ValueRange) {
                        SmallVector<Int, 3> at;
                        for (int64_t dim = 0; dim < rank; ++dim)
                          at.emplace_back(b, linalg::IndexOp::create(b, dim));
                        return element(b, at);
                      });
}

Value quant_opt::getEmpty(ImplicitLocOpBuilder &b, RankedTensorType type,
                          Value like) {
  SmallVector<Value> rows;
  if (!type.hasStaticShape())
    rows.push_back(tensor::DimOp::create(b, like, 0));
  return tensor::EmptyOp::create(b, type, rows);
}
