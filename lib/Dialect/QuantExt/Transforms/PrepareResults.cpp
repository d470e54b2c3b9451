//===- PrepareResults.cpp - Results that a caller allocates ---------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Buffers.h"
#include "quant-opt/Support/RowCount.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_PREPARERESULTSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static int64_t countStatic(MemRefType type) {
  return llvm::product_of(
      llvm::make_filter_range(type.getShape(), ShapedType::isStatic));
}

/// A result that is a reshape of a temporary would be copied. Turned around,
/// the temporary is a reshape of the result.
static void allocateInShapeOf(Value result) {
  Operation *view = result.getDefiningOp();
  if (!isa_and_present<memref::CollapseShapeOp, memref::ExpandShapeOp>(view))
    return;
  allocateInShapeOf(view->getOperand(0));
  auto alloc = view->getOperand(0).getDefiningOp<memref::AllocOp>();
  auto type = cast<MemRefType>(result.getType());
  if (!alloc || !type.getLayout().isIdentity() ||
      type.getNumDynamicDims() > 1 || alloc.getType().getNumDynamicDims() > 1 ||
      countStatic(type) != countStatic(alloc.getType()))
    return;
  ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
  IRRewriter rewriter(b);
  Value whole = memref::AllocOp::create(b, type, alloc.getDynamicSizes());
  Value part;
  if (auto expand = dyn_cast<memref::ExpandShapeOp>(view))
    part = memref::CollapseShapeOp::create(b, alloc.getType(), whole,
                                           expand.getReassociationIndices());
  else
    part = memref::ExpandShapeOp::create(
        b, alloc.getType(), whole,
        cast<memref::CollapseShapeOp>(view).getReassociationIndices(),
        alloc.getMixedSizes());
  rewriter.replaceOp(view, whole);
  rewriter.replaceOp(alloc, part);
}

static LogicalResult prepare(func::FuncOp function, func::ReturnOp end) {
  for (OpOperand &result : end->getOpOperands())
    allocateInShapeOf(result.get());
  DenseSet<Value> seen;
  for (OpOperand &result : end->getOpOperands()) {
    Value buffer = result.get();
    auto type = cast<MemRefType>(buffer.getType());
    std::optional<int64_t> divisor = quant_opt::getRowDivisorOfBuffer(buffer);
    if (!divisor)
      return end.emitError("expected each dimension of result ")
             << result.getOperandNumber()
             << " to be static or the row count of an argument";
    if (*divisor != 1)
      function.setResultAttr(result.getOperandNumber(),
                             quant_opt::ext::QuantExtDialect::kRowDivisorAttr,
                             Builder(function).getI64IntegerAttr(*divisor));
    if (seen.insert(buffer).second)
      continue;
    ImplicitLocOpBuilder b(end.getLoc(), end);
    result.set(
        memref::AllocOp::create(b, memref::getMixedSizes(b, b.getLoc(), buffer),
                                type.getElementType()));
    memref::CopyOp::create(b, buffer, result.get());
  }
  return success();
}

static LogicalResult prepare(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isa<MemRefType>(type))
      return function.emitError(
                 "expected ranked tensors as arguments and results, got ")
             << type;
  for (Block &block : function.getBody())
    if (auto end = dyn_cast<func::ReturnOp>(block.getTerminator());
        end && failed(prepare(function, end)))
      return failure();
  return success();
}

/// Where `function` ends by copying temporaries to its results, has it compute
/// them there.
static void forwardResults(func::FuncOp function) {
  SmallVector<memref::CopyOp> copies;
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    if (!isa<memref::CopyOp>(op))
      break;
    copies.push_back(cast<memref::CopyOp>(op));
  }
  IRRewriter rewriter(function);
  for (memref::CopyOp copy : llvm::reverse(copies)) {
    auto result = dyn_cast<BlockArgument>(copy.getTarget());
    if (!result || !result.hasOneUse() || !isResult(result))
      continue;
    allocateInShapeOf(copy.getSource());
    if (auto alloc = copy.getSource().getDefiningOp<memref::AllocOp>();
        alloc && alloc.getType() == result.getType()) {
      rewriter.replaceOp(alloc, result);
      rewriter.eraseOp(copy);
    }
  }
}

namespace {
struct PrepareResults : ext::impl::PrepareResultsPassBase<PrepareResults> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.getBody().hasOneBlock())
      forwardResults(function);
    if (function.isPublic() && failed(prepare(function)))
      signalPassFailure();
  }
};
} // namespace
