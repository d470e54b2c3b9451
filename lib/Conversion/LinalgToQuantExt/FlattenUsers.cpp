//===- FlattenUsers.cpp - Epilogues on rows and columns -------------------===//

#include "Matrix.h"
#include "Patterns.h"

#include "quant-opt/Support/Generics.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::raising;
using linalg::LinalgOp;

/// The axes of `matrix` along which `operand` runs, if it runs along whole
/// ones.
static std::optional<SmallVector<unsigned, 2>>
findAxes(LinalgOp op, OpOperand &operand, const Matrix &matrix) {
  Read read = {operand.get(), nullptr, {}};
  Point loops = matrix.tracer->getLoops();
  for (AffineExpr expr : op.getMatchingIndexingMap(&operand).getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (!loop && expr != 0)
      return std::nullopt;
    read.at.push_back(loop ? loops[loop.getPosition()] : Digits());
  }
  for (const SmallVector<unsigned, 2> &axes :
       std::initializer_list<SmallVector<unsigned, 2>>{{0, 1}, {1}, {0}, {}})
    if (read.follows(flatten(llvm::map_to_vector(
            axes, [&](unsigned axis) { return matrix.getIndex(axis); }))))
      return axes;
  return std::nullopt;
}

/// What `op` computes, in the shape of `flat`. Null if it cannot be had so.
static Value flattenOp(ImplicitLocOpBuilder &b, LinalgOp op, Value flat,
                       unsigned rowRank) {
  if (!op.hasPureTensorSemantics() || op.hasIndexSemantics() ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))
    return nullptr;
  Tracer tracer(op.getLoc(), getLoopSizes(op));
  Matrix matrix = {
      &tracer,
      {Loops(llvm::to_vector(llvm::seq(rowRank))),
       Loops(llvm::to_vector(llvm::seq(rowRank, op.getNumLoops())))}};
  SmallVector<SmallVector<unsigned, 2>> axes;
  for (OpOperand *operand : op.getDpsInputOperands()) {
    auto own = op.isScalar(operand) ? SmallVector<unsigned, 2>()
                                    : findAxes(op, *operand, matrix);
    if (!own)
      return nullptr;
    axes.push_back(*own);
  }

  auto type = cast<RankedTensorType>(flat.getType());
  SmallVector<OpFoldResult> sizes =
      getMixedValues(type.getShape(), getDynamicSizes(b, flat), b);
  AffineMap each = b.getMultiDimIdentityMap(2);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (auto [input, own] : llvm::zip(op.getDpsInputs(), axes)) {
    maps.push_back(each.getSubMap(own));
    inputs.push_back(
        isa<TensorType>(input.getType())
            ? reshape(b, input,
                      applyPermutationMap(maps.back(), ArrayRef(sizes)))
            : input);
  }
  maps.push_back(each);
  Value empty =
      tensor::EmptyOp::create(b, sizes, getElementTypeOrSelf(op->getResult(0)));
  return buildGeneric(
      b, inputs, empty, maps, [&](auto &b, ValueRange elements) {
        IRMapping mapping;
        mapping.map(op.getBlock()->getArguments(), elements);
        for (Operation &nested : op.getBlock()->without_terminator())
          b.clone(nested, mapping);
        return mapping.lookupOrDefault(
            op.getBlock()->getTerminator()->getOperand(0));
      });
}

void raising::flattenUsers(Replacer &replacer, Value shaped, Value flat,
                           unsigned rowRank) {
  ArrayRef<int64_t> shape = cast<ShapedType>(shaped.getType()).getShape();
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, shaped.getUsers())) {
    auto op = dyn_cast<LinalgOp>(user);
    if (!op || op->getNumResults() != 1 || op->use_empty() ||
        cast<ShapedType>(op->getResult(0).getType()).getShape() != shape ||
        llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
          return operand.get() == shaped &&
                 !op.getMatchingIndexingMap(&operand).isIdentity();
        }))
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    if (Value next = flattenOp(b, op, flat, rowRank)) {
      Value expanded = reshapeLike(b, next, op->getResult(0));
      replacer.replace(op->getResult(0), expanded);
      flattenUsers(replacer, expanded, next, rowRank);
    }
  }
}
