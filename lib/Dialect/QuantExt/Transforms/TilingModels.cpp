//===- TilingModels.cpp - Upstream's tiling interface ---------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "Slicing.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace quant_opt::ext;

namespace {
/// Tiles rows and columns. A tile's first column must start a record, and a
/// diagonal's tile must lie within one block.
struct FusedMatmulTiling
    : TilingInterface::ExternalModel<FusedMatmulTiling, FusedMatmulOp> {
  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *) const {
    return {utils::IteratorType::parallel, utils::IteratorType::parallel};
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    Value init = cast<FusedMatmulOp>(op).getInit();
    return llvm::map_to_vector(
        tensor::getMixedSizes(b, op->getLoc(), init), [&](OpFoldResult size) {
          return Range{b.getIndexAttr(0), size, b.getIndexAttr(1)};
        });
  }

  FailureOr<TilingResult>
  getTiledImplementation(Operation *op, OpBuilder &b,
                         ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes) const {
    auto matmul = cast<FusedMatmulOp>(op);
    Location loc = op->getLoc();
    SmallVector<Operation *> slices;
    SmallVector<Value> operands;
    auto slice = [&](Value source, ArrayRef<OpFoldResult> from,
                     ArrayRef<OpFoldResult> extent) {
      SmallVector<OpFoldResult> strides(from.size(), b.getIndexAttr(1));
      slices.push_back(tensor::ExtractSliceOp::create(b, loc, source, from,
                                                      extent, strides));
      operands.push_back(slices.back()->getResult(0));
    };
    auto count = [&](OpFoldResult size, int64_t each) {
      return affine::makeComposedFoldedAffineApply(
          b, loc, b.getAffineDimExpr(0).ceilDiv(each), {size});
    };
    OpFoldResult zero = b.getIndexAttr(0);
    auto sliceRecords = [&](Value records, unsigned dim, int64_t each) {
      SmallVector<OpFoldResult> extent = tensor::getMixedSizes(b, loc, records);
      extent[1] = count(sizes[dim], each);
      slice(records, {zero, count(offsets[dim], each), zero}, extent);
    };

    int64_t depth = matmul.getDepth();
    OpFoldResult firstK = zero;
    if (matmul.getDiagonal())
      firstK = affine::makeComposedFoldedAffineApply(
          b, loc, b.getAffineDimExpr(0).floorDiv(depth) * depth, {offsets[1]});
    if (matmul.hasPanels())
      sliceRecords(matmul.getInput(), 0, RecordAttr::kPanelLines);
    else
      slice(matmul.getInput(), {offsets[0], firstK},
            {sizes[0], b.getIndexAttr(depth)});
    sliceRecords(matmul.getRecords(), 1, matmul.getRecordWidth());
    if (Value scales = matmul.getInputScales())
      slice(scales, {offsets[0], zero},
            {sizes[0], tensor::getMixedSize(b, loc, scales, 1)});
    for (const Extra &extra : matmul.getExtraArguments()) {
      SmallVector<OpFoldResult> from(offsets), extent(sizes);
      if (extra.isProduct()) {
        from.push_back(zero);
        extent.push_back(b.getIndexAttr(extra.getLength()));
      }
      for (auto [value, map] : llvm::zip(extra.values, extra.maps))
        slice(value, applyPermutationMap(map, ArrayRef(from)),
              applyPermutationMap(map, ArrayRef(extent)));
    }
    slice(matmul.getInit(), offsets, sizes);

    Operation *tiled = mlir::clone(b, op, operands.back().getType(), operands);
    return TilingResult{{tiled}, {tiled->getResult(0)}, slices};
  }

  LogicalResult getResultTilePosition(
      Operation *, OpBuilder &, unsigned, ArrayRef<OpFoldResult> offsets,
      ArrayRef<OpFoldResult> sizes, SmallVector<OpFoldResult> &resultOffsets,
      SmallVector<OpFoldResult> &resultSizes) const {
    resultOffsets.assign(offsets.begin(), offsets.end());
    resultSizes.assign(sizes.begin(), sizes.end());
    return success();
  }
};
} // namespace

void quant_opt::ext::registerTilingModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, QuantExtDialect *) {
    context->loadDialect<affine::AffineDialect, tensor::TensorDialect>();
    attachSlicingModels(context);
    FusedMatmulOp::attachInterface<FusedMatmulTiling>(*context);
  });
}
