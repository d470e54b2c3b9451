//===- FusedOps.cpp - Ops that are one kernel each ------------------------===//

#include "Verify.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

int64_t FusedMatmulOp::getDepth() {
  if (getDiagonal())
    return RecordAttr::kDepth;
  ShapedType input = getInput().getType();
  if (!hasPanels())
    return input.getDimSize(1);
  return input.isDynamicDim(0) ? 0 : input.getDimSize(0) * RecordAttr::kDepth;
}

SmallVector<Extra> FusedMatmulOp::getExtraArguments() {
  SmallVector<Extra> arguments;
  for (auto [extra, map] :
       llvm::zip(getExtras(), getMaps().getAsValueRange<AffineMapAttr>())) {
    if (map.getNumDims() != 3 || arguments.empty() ||
        !arguments.back().isProduct() || arguments.back().values.size() == 2)
      arguments.emplace_back();
    arguments.back().values.push_back(extra);
    arguments.back().maps.push_back(map);
  }
  return arguments;
}

int64_t Extra::getLength() const {
  return cast<ShapedType>(values.front().getType())
      .getDimSize(*maps.front().getResultPosition(
          getAffineDimExpr(2, maps.front().getContext())));
}

static LogicalResult verifyExtra(FusedMatmulOp op, const Extra &extra) {
  for (auto [value, map] : llvm::zip(extra.values, extra.maps)) {
    auto type = cast<ShapedType>(value.getType());
    if (!map.isProjectedPermutation() ||
        map.getNumDims() != 1 + extra.values.size() || !type.hasRank() ||
        type.getRank() != map.getNumResults() ||
        (extra.isProduct() &&
         !(map.isFunctionOfDim(2) && isa<FloatType>(type.getElementType()))))
      return op.emitOpError("expected a projection of (row, column), or two of "
                            "floats that "
                            "share a third dimension, got ")
             << AffineMapAttr::get(map) << " for " << type;
  }
  SmallVector<int64_t> sizes(op.getInit().getType().getShape());
  if (extra.isProduct()) {
    sizes.push_back(extra.getLength());
    if (sizes.back() <= 0)
      return op.emitOpError("expected a static third dimension, got ")
             << formatShape(sizes.back());
  }
  for (auto [value, map] : llvm::zip(extra.values, extra.maps))
    if (failed(verifyShape(op, "extra", value,
                           applyPermutationMap(map, ArrayRef(sizes)))))
      return failure();
  return success();
}

LogicalResult FusedMatmulOp::verify() {
  if (hasPanels() && failed(verifyAtMost(*this, "panels along K",
                                         getInput().getType().getDimSize(0),
                                         kMaxWidth / RecordAttr::kDepth)))
    return failure();
  if (getDepth() <= 0 || getDepth() % kDepthMultiple != 0)
    return emitOpError("expected K to be a static multiple of ")
           << kDepthMultiple << ", got " << formatShape(getDepth());
  if (getPaired() + getDiagonal() + hasPanels() > 1 ||
      hasPanels() != getInput().getType().getElementType().isInteger(32))
    return emitOpError(
        "expected one variant, and an input of i32 only in panels");

  if (isNarrow() &&
      (getDiagonal() || getDepth() % RecordAttr::kDepth != 0 ||
       !getRecord().canNarrowTo(getInput().getType().getElementType())))
    return emitOpError(
               "expected whole records whose codes suit the 8-bit input, got ")
           << getRecord();
  if (isa<Float4E2M1FNType>(getRecord().getCode()) &&
      getRecord().getForBf16() !=
          getInput().getType().getElementType().isBF16())
    return emitOpError(
        "expected records that are for_bf16 only with an input of that type");
  if (getInputScales() && !isNarrow())
    return emitOpError("expected input scales only with an 8-bit input");
  int64_t rows = getInit().getType().getDimSize(0),
          columns = getInit().getType().getDimSize(1);
  if (ShapedType::isStatic(columns))
    columns *= getSums();
  SmallVector<int64_t> input = {rows, getDepth()};
  SmallVector<int64_t> records = getRecord().getShape(getDepth(), columns);
  if (getDiagonal() && ShapedType::isStatic(columns))
    input[1] *= countBlocks(columns, getDepth());
  if (hasPanels()) {
    input = getRecord().getPanelsShape(getDepth(), rows);
    records = getRecord().getPanelsShape(getDepth(), columns);
  }
  if (failed(verifyShape(*this, "input", getInput(), input)) ||
      failed(verifyShape(*this, "records", getRecords(), records)) ||
      (getInputScales() &&
       failed(verifyShape(*this, "input scales", getInputScales(),
                          {rows, hasGroupScales() ? records[0] : 1}))))
    return failure();

  if (getMaps().size() != getExtras().size())
    return emitOpError("expected ")
           << getExtras().size() << " maps, got " << getMaps().size();
  return success(llvm::all_of(getExtraArguments(), [&](const Extra &extra) {
    return succeeded(verifyExtra(*this, extra));
  }));
}

static LogicalResult verifyRegion(Operation *op, TypeRange arguments,
                                  TypeRange results) {
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError("expected region arguments (")
           << arguments << "), got (" << body.getArgumentTypes() << ")";
  if (!isa<YieldOp>(body.getTerminator()) ||
      !llvm::equal(body.getTerminator()->getOperandTypes(), results))
    return op->emitOpError("expected the region to yield ") << results;
  return success();
}

LogicalResult FusedMatmulOp::verifyRegions() {
  Type f32 = Float32Type::get(getContext());
  SmallVector<Type> expected(getSums(), f32);
  for (const Extra &extra : getExtraArguments())
    expected.push_back(
        extra.isProduct() ? f32 : getElementTypeOrSelf(extra.values.front()));
  return verifyRegion(*this, expected, getElementTypeOrSelf(getInit()));
}

/// A buffer's shape may be more static than the tensor's that it replaced.
LogicalResult FusedGenericOp::verifyRegions() {
  auto asTensors = [](TypeRange outside, TypeRange inside) {
    SmallVector<Type> types(outside);
    for (auto [type, own] : llvm::zip(types, inside))
      if (isa<MemRefType>(type) && isa<RankedTensorType>(own) &&
          getElementTypeOrSelf(type) == getElementTypeOrSelf(own) &&
          succeeded(verifyCompatibleShape(type, own)))
        type = own;
    return types;
  };
  if (getInits().size() > 1 && !getSegments())
    return emitOpError("expected segments for several results");
  return verifyRegion(
      *this, asTensors(getInputs().getTypes(), getBody()->getArgumentTypes()),
      asTensors(getInits().getTypes(), getYielded().getTypes()));
}

static void
addEffects(DestinationStyleOpInterface op,
           SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (op.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

void FusedMatmulOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addEffects(*this, effects);
}

void FusedGenericOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addEffects(*this, effects);
}

Value FusedMatmulOp::inlineEpilogue(OpBuilder &builder, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(getBody()->getArguments(), arguments);
  for (Operation &op : getBody()->without_terminator())
    builder.clone(op, mapping);
  return mapping.lookup(getBody()->getTerminator()->getOperand(0));
}
