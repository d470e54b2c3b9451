//===- Contraction.cpp - A generic that is a matmul -----------------------===//

#include "Contraction.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace quant_opt::cpu;

bool quant_opt::cpu::hasPlainBody(linalg::GenericOp op) {
  return llvm::all_of(*op.getBody(), [](Operation &nested) {
    return nested.getNumRegions() == 0 &&
           (isMemoryEffectFree(&nested) || isa<memref::LoadOp>(nested));
  });
}

/// The two values whose product `total` adds to `sum`, or none.
static SmallVector<Value> getFactors(Value total, Value sum) {
  if (!sum.hasOneUse() || total.getDefiningOp() != *sum.user_begin())
    return {};
  if (auto fma = total.getDefiningOp<math::FmaOp>(); fma && fma.getC() == sum)
    return {fma.getA(), fma.getB()};
  if (auto add = total.getDefiningOp<arith::AddFOp>())
    for (Value operand : add->getOperands())
      if (auto product = operand.getDefiningOp<arith::MulFOp>())
        return product->getOperands();
  return {};
}

std::optional<Contraction> Contraction::match(linalg::GenericOp op) {
  if (op.getNumLoops() != 3 || op.getNumDpsInits() != 1 || !hasPlainBody(op))
    return std::nullopt;
  AffineMap results = op.getIndexingMapsArray().back();
  Value sum = op.getRegionOutputArgs()[0];
  SmallVector<Value> factors =
      getFactors(op.getBody()->getTerminator()->getOperand(0), sum);
  if (results.getNumResults() != 2 || !results.isProjectedPermutation() ||
      !isa<Float32Type, Float64Type>(sum.getType()) || factors.empty())
    return std::nullopt;

  Contraction found(op);
  found.row = results.getDimPosition(0);
  found.column = results.getDimPosition(1);
  found.term = 3 - found.row - found.column;
  if (found.getColumns() <= 0 || found.getDepth() <= 0)
    return std::nullopt;
  for (int first : {0, 1}) {
    found.input = factors[first];
    found.weight = factors[1 - first];
    if (!found.variesWith(found.input, found.column) &&
        !found.variesWith(found.weight, found.row))
      return found;
  }
  return std::nullopt;
}

SetVector<Value> Contraction::getSources(Value value) {
  SetVector<Value> sources;
  auto add = [&](Value source) {
    if (source.getParentBlock() == op.getBody())
      sources.insert(source);
  };
  add(value);
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *source = sources[i].getDefiningOp())
      llvm::for_each(source->getOperands(), add);
  return sources;
}

AffineMap Contraction::getMap(BlockArgument element) {
  return op.getMatchingIndexingMap(op.getMatchingOpOperand(element));
}

bool Contraction::variesWith(Value value, unsigned loop) {
  return llvm::any_of(getSources(value), [&](Value source) {
    if (auto element = dyn_cast<BlockArgument>(source))
      return getMap(element).isFunctionOfDim(loop);
    auto index = source.getDefiningOp<linalg::IndexOp>();
    return index && index.getDim() == loop;
  });
}

bool Contraction::isOfWeight(OpOperand &operand) {
  Value element = op.getMatchingBlockArgument(&operand);
  return getSources(weight).contains(element) &&
         !getSources(input).contains(element);
}

Value Contraction::getBuffer(Value source) {
  if (auto element = dyn_cast_if_present<BlockArgument>(source))
    return op.getMatchingOpOperand(element)->get();
  auto load = source ? source.getDefiningOp<memref::LoadOp>() : nullptr;
  return load ? load.getMemRef() : nullptr;
}

Value Contraction::findStoredElement() {
  int64_t largest = 0;
  Value found;
  for (Value source : getSources(weight)) {
    Value buffer = getBuffer(source);
    auto type = buffer ? dyn_cast<MemRefType>(buffer.getType()) : nullptr;
    if (type && type.hasStaticShape() && type.getRank() == 2 &&
        type.getNumElements() > largest &&
        buffer.getParentBlock() != op.getBody()) {
      largest = type.getNumElements();
      found = source;
    }
  }
  return found;
}

Value Contraction::getStoredWeight() { return getBuffer(findStoredElement()); }

bool Contraction::isWeightTransposed() {
  Value stored = findStoredElement();
  auto runsAlong = [&](unsigned loop) {
    if (auto load = stored.getDefiningOp<memref::LoadOp>())
      return variesWith(load.getIndices()[1], loop);
    return getMap(cast<BlockArgument>(stored))
        .getResult(1)
        .isFunctionOfDim(loop);
  };
  return stored && runsAlong(term) && !runsAlong(column);
}

Value Contraction::emit(ImplicitLocOpBuilder &b, Value factor,
                        ArrayRef<Value> loops) {
  SetVector<Value> sources = getSources(factor);
  IRMapping mapping;
  for (OpOperand *operand : op.getDpsInputOperands()) {
    BlockArgument element = op.getMatchingBlockArgument(operand);
    if (!sources.contains(element))
      continue;
    Value value = operand->get();
    if (!op.isScalar(operand))
      value = memref::LoadOp::create(
          b, value,
          *affine::expandAffineMap(b, b.getLoc(), getMap(element), loops));
    mapping.map(element, value);
  }
  for (Operation &nested : *op.getBody()) {
    if (llvm::none_of(nested.getResults(),
                      [&](Value result) { return sources.contains(result); }))
      continue;
    if (auto index = dyn_cast<linalg::IndexOp>(nested))
      mapping.map(index.getResult(), loops[index.getDim()]);
    else
      b.clone(nested, mapping);
  }
  return mapping.lookupOrDefault(factor);
}

SmallVector<Value> Contraction::getLoops(Value atTerm, unsigned other,
                                         Value atOther) {
  SmallVector<Value> loops(3, atTerm);
  loops[other] = atOther;
  return loops;
}

Value Contraction::emitInput(ImplicitLocOpBuilder &b, Value atRow,
                             Value atTerm) {
  return emit(b, input, getLoops(atTerm, row, atRow));
}

Value Contraction::emitWeight(ImplicitLocOpBuilder &b, Value atTerm,
                              Value atColumn) {
  return emit(b, weight, getLoops(atTerm, column, atColumn));
}

SmallVector<Value> Contraction::emitStoredPlace(ImplicitLocOpBuilder &b,
                                                Value atTerm, Value atColumn) {
  SmallVector<Value> loops = getLoops(atTerm, column, atColumn);
  Value stored = findStoredElement();
  if (auto load = stored.getDefiningOp<memref::LoadOp>())
    return llvm::map_to_vector(
        load.getIndices(), [&](Value index) { return emit(b, index, loops); });
  return *affine::expandAffineMap(b, b.getLoc(),
                                  getMap(cast<BlockArgument>(stored)), loops);
}
