//===- TilingModels.cpp - Upstream's tiling interface ---------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace quant_opt::ext;

namespace {
/// Tiles rows and columns. A tile's first column must start a record.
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
    auto inRecords = [&](OpFoldResult columns) {
      return affine::makeComposedFoldedAffineApply(
          b, loc, b.getAffineDimExpr(0).ceilDiv(RecordAttr::kColumns),
          {columns});
    };

    OpFoldResult zero = b.getIndexAttr(0);
    slice(matmul.getInput(), {offsets[0], zero},
          {sizes[0], b.getIndexAttr(matmul.getDepth())});
    SmallVector<OpFoldResult> records =
        tensor::getMixedSizes(b, loc, matmul.getRecords());
    records[1] = inRecords(sizes[1]);
    slice(matmul.getRecords(), {zero, inRecords(offsets[1]), zero}, records);
    for (auto [extra, map] :
         llvm::zip(matmul.getExtras(),
                   matmul.getMaps().getAsValueRange<AffineMapAttr>()))
      slice(extra, applyPermutationMap(map, offsets),
            applyPermutationMap(map, sizes));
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
    FusedMatmulOp::attachInterface<FusedMatmulTiling>(*context);
  });
}
