//===- DecomposingModels.cpp - Bufferization through definitions ----------===//

#include "Definitions.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "quant-opt/Conversion/Passes.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace quant_opt;
using namespace quant_opt::ext;

static bool isInit(OpOperand &operand) {
  auto filling = dyn_cast<DestinationStyleOpInterface>(operand.getOwner());
  return filling && filling.isDpsInit(&operand);
}

/// The ops of a definition come after the analysis, and so write in place. Each
/// of those from `first` to `end` therefore needs a destination of its own.
static void separateEmpties(RewriterBase &rewriter, Block::iterator first,
                            Block::iterator end) {
  for (Operation &op : llvm::make_range(first, end))
    for (OpOperand &operand : op.getOpOperands())
      if (auto empty = operand.get().getDefiningOp<tensor::EmptyOp>();
          empty && isInit(operand) && !empty->hasOneUse() &&
          operand.get() != end->getOperands().back()) {
        rewriter.setInsertionPoint(&op);
        rewriter.modifyOpInPlace(
            &op, [&] { operand.set(rewriter.clone(*empty)->getResult(0)); });
      }
}

namespace {
template <typename Op>
struct Decomposing
    : BufferizableOpInterface::ExternalModel<Decomposing<Op>, Op> {
  bool bufferizesToAllocation(Operation *op, Value) const {
    return !isa<DestinationStyleOpInterface>(op);
  }
  bool bufferizesToMemoryRead(Operation *, OpOperand &operand,
                              const AnalysisState &) const {
    return !isInit(operand);
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &operand,
                               const AnalysisState &) const {
    return isInit(operand);
  }
  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (!isInit(operand))
      return {};
    return {{op->getResult(0), BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    Operation *before = op->getPrevNode();
    ImplicitLocOpBuilder b(op->getLoc(), rewriter);
    b.setInsertionPoint(op);
    SmallVector<Value> results = {decompose(b, cast<Op>(op))};
    separateEmpties(rewriter,
                    before ? std::next(before->getIterator())
                           : op->getBlock()->begin(),
                    op->getIterator());
    rewriter.replaceOp(op, results);
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<Decomposing<Ops>>(*context), ...);
}

void quant_opt::registerDecomposingModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, QuantExtDialect *) {
    context->loadDialect<linalg::LinalgDialect, math::MathDialect,
                         tensor::TensorDialect>();
    attach<DequantizeOp, GateOp, GlobalScaleOp, MatmulOp, PackOp, PairRecordsOp,
           QuantizeOp, RepackOp, RepackPanelsOp, RmsNormOp, RotateGivensOp,
           RotateHadamardOp, SortGroupsOp, SwizzleScalesOp, UnpackOp>(context);
  });
}
