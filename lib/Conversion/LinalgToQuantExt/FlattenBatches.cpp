//===- FlattenBatches.cpp - A batch of rows as one matrix -----------------===//

#include "Matrix.h"
#include "mlir/Transforms/RegionUtils.h"
#include "quant-opt/Conversion/Passes.h"

namespace quant_opt {
#define GEN_PASS_DEF_FLATTENBATCHESPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

/// The leading dimensions of `type`, up to its last dynamic one, if they hold
/// more than one sequence of rows.
static ArrayRef<int64_t> getBatch(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  ArrayRef<int64_t> shape = tensor ? tensor.getShape() : ArrayRef<int64_t>();
  while (!shape.empty() && ShapedType::isStatic(shape.back()))
    shape = shape.drop_back();
  bool isOne =
      shape.empty() ||
      llvm::all_of(shape.drop_back(), [](int64_t size) { return size == 1; });
  return isOne ? ArrayRef<int64_t>() : shape;
}

/// `size` as an expression with a symbol for each dimension of the batch, or
/// null.
static AffineExpr express(Value size, ArrayRef<int64_t> batch) {
  MLIRContext *context = size.getContext();
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return getAffineConstantExpr(*constant, context);
  if (auto dim = size.getDefiningOp<tensor::DimOp>()) {
    if (!isa<BlockArgument>(dim.getSource()) || !dim.getConstantIndex() ||
        getBatch(dim.getSource().getType()) != batch)
      return nullptr;
    return getAffineSymbolExpr(*dim.getConstantIndex(), context);
  }
  Operation *op = size.getDefiningOp();
  if (!isa_and_present<arith::MulIOp, affine::AffineApplyOp>(op))
    return nullptr;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return express(operand, batch);
  });
  if (llvm::is_contained(operands, AffineExpr()))
    return nullptr;
  auto apply = dyn_cast<affine::AffineApplyOp>(op);
  if (!apply)
    return operands[0] * operands[1];
  unsigned dims = apply.getMap().getNumDims();
  return apply.getMap().getResult(0).replaceDimsAndSymbols(
      ArrayRef(operands).take_front(dims), ArrayRef(operands).drop_front(dims));
}

/// Whether `size` is the product of all dimensions of the batch.
static bool isRowCount(Value size, ArrayRef<int64_t> batch) {
  SmallVector<AffineExpr> factors = {express(size, batch)};
  SmallVector<int64_t> left(batch);
  int64_t constant = 1;
  while (!factors.empty()) {
    AffineExpr factor = factors.pop_back_val();
    if (!factor)
      return false;
    if (auto number = dyn_cast<AffineConstantExpr>(factor))
      constant *= number.getValue();
    else if (auto product = dyn_cast<AffineBinaryOpExpr>(factor);
             factor.getKind() == AffineExprKind::Mul)
      factors.append({product.getLHS(), product.getRHS()});
    else if (auto symbol = dyn_cast<AffineSymbolExpr>(factor);
             symbol && symbol.getPosition() < left.size() &&
             ShapedType::isDynamic(left[symbol.getPosition()]))
      left[symbol.getPosition()] = 1;
    else
      return false;
  }
  return ShapedType::isStaticShape(left) &&
         ShapedType::getNumElements(left) == constant;
}

/// Whether `groups` merge the `batch` that `type` starts with, and no more.
static bool mergesBatch(Type type, ArrayRef<ReassociationIndices> groups,
                        ArrayRef<int64_t> batch) {
  return getBatch(type) == batch && groups.front().size() == batch.size();
}

/// Fails, with `function` half changed, if it needs a dimension of the batch.
static LogicalResult flatten(func::FuncOp function, ArrayRef<int64_t> batch) {
  Block &body = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
  Value rows;
  auto reshapeRows = [&](Value tensor, ArrayRef<int64_t> shape) {
    return raising::reshape(b, tensor, getMixedValues(shape, rows, b));
  };
  SmallVector<BlockArgument> batched;
  for (unsigned i = 0; i < body.getNumArguments(); ++i) {
    BlockArgument old = body.getArgument(i);
    auto type = dyn_cast<RankedTensorType>(old.getType());
    if (!type || type.hasStaticShape())
      continue;
    if (getBatch(type) != batch)
      return failure();
    SmallVector<int64_t> shape(type.getShape().drop_front(batch.size() - 1));
    Value flat = body.insertArgument(i++, type.clone(shape), old.getLoc());
    batched.push_back(old);
    if (!rows)
      rows = tensor::DimOp::create(b, flat, 0);
    for (Operation *user : llvm::to_vector(old.getUsers()))
      if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(user);
          collapse &&
          mergesBatch(type, collapse.getReassociationIndices(), batch))
        collapse.replaceAllUsesWith(
            reshapeRows(flat, collapse.getType().getShape()));
  }

  Operation *end = body.getTerminator();
  b.setInsertionPoint(end);
  for (OpOperand &result : end->getOpOperands()) {
    auto expand = result.get().getDefiningOp<tensor::ExpandShapeOp>();
    if (expand &&
        mergesBatch(expand.getType(), expand.getReassociationIndices(), batch))
      result.set(reshapeRows(
          expand.getSrc(),
          expand.getType().getShape().drop_front(batch.size() - 1)));
  }
  function.walk([&](Operation *op) {
    if (isa<arith::MulIOp, affine::AffineApplyOp>(op) &&
        isRowCount(op->getResult(0), batch))
      op->getResult(0).replaceAllUsesWith(rows);
  });

  IRRewriter rewriter(b);
  (void)runRegionDCE(rewriter, function.getBody());
  if (!llvm::all_of(batched, [](Value old) { return old.use_empty(); }))
    return failure();
  body.eraseArguments(
      [&](BlockArgument old) { return llvm::is_contained(batched, old); });
  function.setType(
      b.getFunctionType(body.getArgumentTypes(), end->getOperandTypes()));
  return success();
}

namespace {

struct FlattenBatches
    : quant_opt::impl::FlattenBatchesPassBase<FlattenBatches> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    ArrayRef<int64_t> batch;
    for (Type type : function.getArgumentTypes())
      batch = batch.empty() ? getBatch(type) : batch;
    if (batch.empty() || !function.isPublic() ||
        !function.getBody().hasOneBlock())
      return;
    OwningOpRef<func::FuncOp> copy = function.clone();
    if (failed(flatten(*copy, batch)))
      return;
    function.getBody().takeBody(copy->getBody());
    function.setType(copy->getFunctionType());
  }
};

} // namespace
