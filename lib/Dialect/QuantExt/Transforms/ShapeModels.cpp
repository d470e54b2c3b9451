//===- ShapeModels.cpp - Upstream's shape reification ---------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "quant-opt/Support/Int.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// The size of a dynamic dimension of `result`.
static Value getSize(ImplicitLocOpBuilder &b, OpResult result, int64_t dim) {
  Operation *op = result.getOwner();
  if (auto filling = dyn_cast<DestinationStyleOpInterface>(op))
    return b.createOrFold<tensor::DimOp>(
        filling.getTiedOpOperand(result)->get(), dim);
  if (auto gate = dyn_cast<GateOp>(op))
    return b.createOrFold<tensor::DimOp>(gate.getValue(), dim);
  int64_t each = isa<RepackPanelsOp>(op) ? RecordAttr::kPanelLines : 1;
  if (auto swizzle = dyn_cast<SwizzleScalesOp>(op))
    each = swizzle.getTileRows();
  return b.createOrFold<arith::CeilDivUIOp>(
      b.createOrFold<tensor::DimOp>(op->getOperand(0), 0), Int::index(b, each));
}

namespace {
template <typename Op>
struct Reification
    : ReifyRankedShapedTypeOpInterface::ExternalModel<Reification<Op>, Op> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &builder,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    ImplicitLocOpBuilder b(op->getLoc(), builder);
    for (OpResult result : op->getResults()) {
      SmallVector<OpFoldResult> &sizes = shapes.emplace_back();
      for (auto [dim, size] :
           llvm::enumerate(cast<ShapedType>(result.getType()).getShape()))
        if (ShapedType::isStatic(size))
          sizes.push_back(b.getIndexAttr(size));
        else
          sizes.push_back(getSize(b, result, static_cast<int64_t>(dim)));
    }
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<Reification<Ops>>(*context), ...);
}

void quant_opt::ext::registerShapeModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, QuantExtDialect *) {
    context->loadDialect<tensor::TensorDialect>();
    attach<DequantizeOp, FusedGenericOp, FusedMatmulOp, GateOp, GlobalScaleOp,
           MatmulOp, PackOp, PairRecordsOp, QuantizeOp, RepackOp,
           RepackPanelsOp, RmsNormOp, RotateGivensOp, RotateHadamardOp,
           SortGroupsOp, SwizzleScalesOp, UnpackOp>(context);
  });
}
