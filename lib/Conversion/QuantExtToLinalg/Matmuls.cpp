//===- Matmuls.cpp - Matmuls and their epilogues --------------------------===//

#include "Definitions.h"
#include "Elements.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"
#include "quant-opt/Target/RecordLayout.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// The f32 sums of products of two `factors`, of the shape of `like`. The
/// `maps` are from the row, the column and the term.
static Value contract(ImplicitLocOpBuilder &b, ValueRange factors,
                      ArrayRef<AffineMap> maps, Value like) {
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), like), b.getF32Type());
  Value zeros = linalg::FillOp::create(b, Value(Real::constant(b, 0)), empty)
                    .getResult(0);
  return buildGeneric(
      b, factors, zeros,
      {maps[0], maps[1], b.getMultiDimIdentityMap(3).dropResult(2)},
      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
        return Real(b, elements[0]) * elements[1] + elements[2];
      });
}

static Value multiply(ImplicitLocOpBuilder &b, Value input, Value weight,
                      bool transposed, Value like) {
  return contract(b, {input, weight},
                  MatmulOp::getFactorMaps(b.getContext(), transposed), like);
}

/// Turns `sums` into results; `epilogue` gets their elements, then the extras'.
static Value finish(ImplicitLocOpBuilder &b, SmallVector<Value> sums,
                    ArrayRef<Extra> extras, Value init, BodyFn epilogue) {
  AffineMap each = b.getMultiDimIdentityMap(2);
  SmallVector<AffineMap> maps(sums.size(), each);
  for (const Extra &extra : extras) {
    if (extra.isProduct())
      sums.push_back(contract(b, extra.values, extra.maps, init));
    else
      sums.push_back(extra.values.front());
    maps.push_back(extra.isProduct() ? each : extra.maps.front());
  }
  maps.push_back(each);
  return buildGeneric(b, sums, init, maps,
                      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                        return epilogue(b, elements.drop_back());
                      });
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, MatmulOp op) {
  SmallVector<Extra> extras;
  for (auto [extra, map] : llvm::zip(op.getExtras(), op.getExtraMaps()))
    extras.push_back({{extra}, {map}});
  return finish(b,
                {multiply(b, op.getInput(), op.getWeight(), op.getTransposed(),
                          op.getInit())},
                extras, op.getInit(),
                [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                  return op.buildEpilogue(b, elements);
                });
}

/// The f32 sums of `op` that its epilogue takes as argument `number`.
static Value getSums(ImplicitLocOpBuilder &b, FusedMatmulOp op,
                     int64_t number) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), op.getInit());
  OpFoldResult depth = b.getIndexAttr(op.getDepth());
  auto getMatrix = [&](OpFoldResult rows, OpFoldResult columns) {
    return tensor::EmptyOp::create(b, {rows, columns}, b.getF32Type());
  };
  Value weight =
      tabulate(b, getMatrix(depth, sizes[1]), [&](auto &b, ArrayRef<Int> at) {
        if (op.hasPanels())
          return readPanels(b, op.getRecords(), op.getRecord(),
                            {getLineOfColumn(at[1]), at[0]});
        return readRecords(b, op.getRecords(), op.getRecord(), at[0],
                           at[1] * op.getSums() + number)
            .getValue(b, op.getRecord());
      });
  if (op.getDiagonal())
    return accumulate(b, getMatrix(sizes[0], sizes[1]), Real::constant(b, 0),
                      depth, [&](auto &b, ArrayRef<Int> at, Value sofar) {
                        Int k = at[1] / op.getDepth() * op.getDepth() + at[2];
                        return Real(b,
                                    getElement(b, op.getInput(), {at[0], k})) *
                                   getElement(b, weight, {at[2], at[1]}) +
                               sofar;
                      });
  Value input = op.getInput();
  if (op.hasPanels())
    input =
        tabulate(b, getMatrix(sizes[0], depth), [&](auto &b, ArrayRef<Int> at) {
          return readPanels(b, op.getInput(), op.getRecord(), {at[0], at[1]});
        });
  if (op.isNarrow())
    input = tabulate(
        b, getMatrix(sizes[0], depth), [&](auto &b, ArrayRef<Int> at) -> Value {
          Value code =
              getElement(b, op.getInput(), {at[0], getNarrowPlace(at[1])});
          Real value(b, code.getType().isInteger()
                            ? arith::SIToFPOp::create(b, b.getF32Type(), code)
                            : decodeBits(b, getBits(b, code), code.getType()));
          if (!op.getInputScales())
            return value;
          return value * getElement(b, op.getInputScales(),
                                    {at[0], at[1] / (op.hasGroupScales()
                                                         ? RecordAttr::kDepth
                                                         : op.getDepth())});
        });
  return multiply(b, input, weight, /*transposed=*/false, op.getInit());
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, FusedMatmulOp op) {
  SmallVector<Value> sums;
  for (int64_t i = 0; i < op.getSums(); ++i)
    sums.push_back(getSums(b, op, i));
  return finish(b, sums, op.getExtraArguments(), op.getInit(),
                [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                  return op.inlineEpilogue(b, elements);
                });
}
