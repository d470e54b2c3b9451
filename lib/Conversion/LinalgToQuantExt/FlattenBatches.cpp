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
    if (!dim.getConstantIndex() || getBatch(dim.getSource().getType()) != batch)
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

namespace {

/// Writes a twin on rows next to each op on the batch.
class Flattener {
public:
  Flattener(func::FuncOp function, ArrayRef<int64_t> batch)
      : function(function), batch(batch),
        b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(),
                                             &function.front())) {}

  /// Fails, with the function half changed, if it tells the rows of one
  /// sequence from those of another.
  LogicalResult run();

private:
  bool isBatched(Value value) const {
    return getBatch(value.getType()) == batch;
  }
  RankedTensorType flatten(Type type) const {
    auto tensor = cast<RankedTensorType>(type);
    return tensor.clone(tensor.getShape().drop_front(batch.size() - 1));
  }
  bool areBatchSizes(ArrayRef<OpFoldResult> sizes) const;
  Value flattenReshape(Operation *op);
  void flattenLinalg(linalg::LinalgOp op);
  void visit(Operation *op);

  func::FuncOp function;
  ArrayRef<int64_t> batch;
  ImplicitLocOpBuilder b;
  Value rows;
  IRMapping twins;
};

} // namespace

bool Flattener::areBatchSizes(ArrayRef<OpFoldResult> sizes) const {
  return llvm::all_of(llvm::seq<unsigned>(batch.size()), [&](unsigned dim) {
    auto size = dyn_cast<Value>(sizes[dim]);
    return ShapedType::isStatic(batch[dim]) ||
           (size && express(size, batch) ==
                        getAffineSymbolExpr(dim, size.getContext()));
  });
}

/// Null unless each row stays one.
Value Flattener::flattenReshape(Operation *op) {
  Value source = twins.lookupOrDefault(op->getOperand(0)),
        result = op->getResult(0);
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  if (isBatched(result) ? expand && !areBatchSizes(expand.getMixedOutputShape())
                        : source == op->getOperand(0))
    return nullptr;
  ArrayRef<int64_t> from = cast<ShapedType>(source.getType()).getShape(),
                    to = (isBatched(result)
                              ? flatten(result.getType())
                              : cast<RankedTensorType>(result.getType()))
                             .getShape();
  for (ArrayRef<int64_t> shape : {from, to})
    if (shape.empty() || ShapedType::isStatic(shape[0]) ||
        !ShapedType::isStaticShape(shape.drop_front()))
      return nullptr;
  if (ShapedType::getNumElements(from.drop_front()) !=
      ShapedType::getNumElements(to.drop_front()))
    return nullptr;
  return raising::reshape(b, source, getMixedValues(to, rows, b));
}

/// The loops over the batch become its last one.
void Flattener::flattenLinalg(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op.hasIndexSemantics() ||
      op->getNumResults() == 0 ||
      !llvm::all_of(op->getResults(),
                    [&](Value result) { return isBatched(result); }))
    return;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap own = maps.back().getMajorSubMap(batch.size());
  if (!own.isProjectedPermutation())
    return;
  SmallVector<Value> operands;
  for (auto [operand, map] : llvm::zip(op->getOperands(), maps)) {
    bool isTwin = twins.contains(operand);
    size_t leading = isTwin ? batch.size() : 0;
    if (isTwin && map.getMajorSubMap(leading) != own)
      return;
    for (AffineExpr expr : map.getResults().drop_front(leading))
      for (unsigned dim = 0; dim < batch.size(); ++dim)
        if (expr.isFunctionOfDim(own.getDimPosition(dim)))
          return;
    operands.push_back(twins.lookupOrDefault(operand));
    if (isTwin)
      map = map.getMinorSubMap(map.getNumResults() - leading + 1);
  }
  llvm::SmallBitVector dropped = getUnusedDimsBitVector(maps);
  SmallVector<utils::IteratorType> iterators;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
    if (!dropped[loop])
      iterators.push_back(kind);
  ValueRange inits = ValueRange(operands).take_back(op->getNumResults());
  auto twin = linalg::GenericOp::create(
      b, inits.getTypes(), ValueRange(operands).drop_back(inits.size()), inits,
      compressUnusedDims(maps), iterators);
  IRMapping inner;
  op->getRegion(0).cloneInto(&twin.getRegion(), inner);
  twins.map(op->getResults(), twin.getResults());
}

void Flattener::visit(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (auto generic = dyn_cast<linalg::LinalgOp>(op)) {
    flattenLinalg(generic);
  } else if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    if (isBatched(empty) && areBatchSizes(empty.getMixedSizes()))
      twins.map(Value(empty),
                tensor::EmptyOp::create(b, flatten(empty.getType()), rows));
  } else if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
    Value result = op->getResult(0), twin = flattenReshape(op);
    if (twin && isBatched(result))
      twins.map(result, twin);
    else if (twin)
      result.replaceAllUsesWith(twin);
  } else if (isa<arith::MulIOp, affine::AffineApplyOp>(op)) {
    if (isRowCount(op->getResult(0), batch))
      op->getResult(0).replaceAllUsesWith(rows);
  } else if (op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1 &&
             llvm::all_of(op->getOperands(), [&](Value operand) {
               return twins.contains(operand);
             })) {
    b.clone(*op, twins)
        ->getResult(0)
        .setType(flatten(op->getResult(0).getType()));
  }
}

LogicalResult Flattener::run() {
  Block &body = function.front();
  auto ops = llvm::to_vector(llvm::make_pointer_range(body));
  SmallVector<BlockArgument> batched;
  for (unsigned i = 0; i < body.getNumArguments(); ++i) {
    BlockArgument old = body.getArgument(i);
    auto type = dyn_cast<RankedTensorType>(old.getType());
    if (!type || type.hasStaticShape())
      continue;
    if (!isBatched(old))
      return failure();
    twins.map(old, body.insertArgument(i++, flatten(type), old.getLoc()));
    batched.push_back(old);
  }
  rows = tensor::DimOp::create(b, twins.lookup(batched.front()), 0);
  for (Operation *op : ops)
    visit(op);
  Operation *end = body.getTerminator();
  for (OpOperand &result : end->getOpOperands())
    result.set(twins.lookupOrDefault(result.get()));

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

static void flattenBatch(func::FuncOp function) {
  ArrayRef<int64_t> batch;
  for (Type type : function.getArgumentTypes())
    batch = batch.empty() ? getBatch(type) : batch;
  if (batch.empty() || !function.isPublic() ||
      !function.getBody().hasOneBlock())
    return;
  OwningOpRef<func::FuncOp> copy = function.clone();
  if (failed(Flattener(*copy, batch).run()))
    return;
  function.getBody().takeBody(copy->getBody());
  function.setType(copy->getFunctionType());
}

/// Upstream cannot lower a split into two dynamic sizes, and does not say so.
template <typename Op>
static WalkResult checkSplit(Op op) {
  for (const ReassociationIndices &group : op.getReassociationIndices())
    if (llvm::count_if(group, [&](int64_t dim) {
          return op.getResultType().isDynamicDim(dim);
        }) > 1)
      return op.emitError(
                 "expected one dynamic size, or a function that treats "
                 "all rows of its batch alike, got ")
             << op.getResultType();
  return WalkResult::advance();
}

namespace {

struct FlattenBatches
    : quant_opt::impl::FlattenBatchesPassBase<FlattenBatches> {
  void runOnOperation() override {
    flattenBatch(getOperation());
    if (getOperation()
            .walk(checkSplit<tensor::ExpandShapeOp>)
            .wasInterrupted() ||
        getOperation().walk(checkSplit<memref::ExpandShapeOp>).wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
