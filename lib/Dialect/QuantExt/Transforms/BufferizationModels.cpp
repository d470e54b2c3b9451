//===- BufferizationModels.cpp - Upstream's bufferization -----------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace quant_opt::ext;

namespace {
template <typename Op>
struct FusedBufferization
    : DstBufferizableOpInterfaceExternalModel<FusedBufferization<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return !cast<Op>(op).isDpsInit(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> buffers;
    for (Value operand : op->getOperands()) {
      FailureOr<Value> buffer =
          isa<TensorType>(operand.getType())
              ? getBuffer(rewriter, operand, options, state)
              : operand;
      if (failed(buffer))
        return failure();
      buffers.push_back(*buffer);
    }
    // The region moves, so that the driver still knows to pass over its ops.
    Operation *copy = cloneWithoutRegions(rewriter, op, TypeRange(), buffers);
    copy->getRegion(0).takeBody(op->getRegion(0));
    replaceOpWithBufferizedValues(
        rewriter, op, ValueRange(buffers).take_back(op->getNumResults()));
    return success();
  }
};
} // namespace

void quant_opt::ext::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, QuantExtDialect *) {
    FusedGenericOp::attachInterface<FusedBufferization<FusedGenericOp>>(
        *context);
    FusedMatmulOp::attachInterface<FusedBufferization<FusedMatmulOp>>(*context);
  });
}
