//===- QuantExtOps.cpp - The dialect and its verifiers --------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/InliningUtils.h"
#include "quant-opt/Support/Emit.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt::ext;

#include "quant-opt/Dialect/QuantExt/IR/QuantExtDialect.cpp.inc"

#define GET_OP_CLASSES
#include "quant-opt/Dialect/QuantExt/IR/QuantExtOps.cpp.inc"

namespace {
struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void QuantExtDialect::initialize() {
  registerAttributes();
  addInterfaces<Inliner>();
  addOperations<
#define GET_OP_LIST
#include "quant-opt/Dialect/QuantExt/IR/QuantExtOps.cpp.inc"
      >();
}

std::string quant_opt::ext::formatShape(ArrayRef<int64_t> shape) {
  auto sizes = llvm::map_range(shape, [](int64_t size) -> std::string {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  });
  return llvm::join(sizes, "x");
}

static LogicalResult verifyShape(Operation *op, StringRef what, Value value,
                                 ArrayRef<int64_t> expected) {
  // Tiles at an edge have dynamic sizes, which need not show in every operand.
  auto type = cast<ShapedType>(value.getType());
  if (type.hasRank() &&
      (isa<FusedMatmulOp>(op)
           ? succeeded(verifyCompatibleShape(type.getShape(), expected))
           : type.getShape() == expected))
    return success();
  return op->emitOpError("expected ")
         << what << " of shape " << formatShape(expected) << ", got "
         << (type.hasRank() ? formatShape(type.getShape()) : "no rank");
}

/// Checks that `words` packs a tensor of `shape`.
static LogicalResult verifyPacked(Operation *op, StringRef what, Value words,
                                  unsigned bits, PackingAttr packing,
                                  ArrayRef<int64_t> shape) {
  if (llvm::is_contained(shape, 0))
    return op->emitOpError("expected a weight with elements, got ")
           << formatShape(shape);
  unsigned lanes = getElementTypeOrSelf(words).getIntOrFloatBitWidth() / bits;
  size_t ordered = packing.getOrder().size();
  if (ordered != 0 && ordered != lanes)
    return op->emitOpError("expected an order of ")
           << lanes << " lanes for the " << what << ", got " << ordered;
  SmallVector<int64_t> packed(shape);
  packed[packing.getAxis()] = llvm::divideCeil(shape[packing.getAxis()], lanes);
  return verifyShape(op, what, words, packed);
}

/// Checks that the operands of `op` store a weight of `shape`.
template <typename Op>
static LogicalResult verifyStored(Op op, ArrayRef<int64_t> shape) {
  FormatAttr format = op.getFormat();
  if (failed(verifyPacked(op, "codes", op.getCodes(), format.getBits(),
                          format.getPacking(), shape)))
    return failure();

  SmallVector<int64_t> blocks;
  for (auto [size, block] : llvm::zip(shape, format.getBlock()))
    blocks.push_back(llvm::divideCeilSigned(size, block));
  if (failed(verifyShape(op, "scales", op.getScales(), blocks)))
    return failure();
  if (Type type = getElementTypeOrSelf(op.getScales());
      type != format.getScale())
    return op.emitOpError("expected scales of ")
           << format.getScale() << ", got " << type;

  if (!format.getZeroPacking() != !op.getZeros())
    return op.emitOpError(op.getZeros()
                              ? "expected no zeros: the format stores none"
                              : "expected zeros: the format stores them");
  if (!op.getZeros())
    return success();
  return verifyPacked(op, "zeros", op.getZeros(), format.getBits(),
                      format.getZeroPacking(), blocks);
}

LogicalResult UnpackOp::verify() {
  if (!llvm::is_contained({1U, 2U, 4U, 8U}, getBits()))
    return emitOpError("expected 1, 2, 4 or 8 bits, got ") << getBits();
  if (getType().getElementTypeBitWidth() < getBits())
    return emitOpError("expected result elements of at least ")
           << getBits() << " bits, got " << getType().getElementType();
  return verifyPacked(*this, "words", getWords(), getBits(), getPacking(),
                      getType().getShape());
}

LogicalResult DequantizeOp::verify() {
  return verifyStored(*this, getType().getShape());
}

LogicalResult MatmulOp::verify() {
  RankedTensorType input = getInput().getType();
  RankedTensorType weight = getWeight().getType();
  int64_t depth = weight.getDimSize(getTransposed() ? 1 : 0);
  int64_t columns = weight.getDimSize(getTransposed() ? 0 : 1);
  if (input.getElementType() != weight.getElementType())
    return emitOpError("expected a weight of the input's type ")
           << input.getElementType() << ", got " << weight.getElementType();
  int64_t rows = input.getDimSize(0);
  if (failed(verifyShape(*this, "input", getInput(), {rows, depth})) ||
      failed(verifyShape(*this, "result", getInit(), {rows, columns})))
    return failure();
  return getBias() ? verifyShape(*this, "bias", getBias(), columns) : success();
}

SmallVector<AffineMap> MatmulOp::getExtraMaps() {
  return SmallVector<AffineMap>(
      getExtras().size(),
      AffineMap::get(2, 0, getAffineDimExpr(1, getContext())));
}

Value MatmulOp::buildEpilogue(ImplicitLocOpBuilder &b, ValueRange arguments) {
  Value total = arguments.front();
  for (Value bias : arguments.drop_front())
    total =
        arith::AddFOp::create(b, total, convertFloat(b, bias, total.getType()));
  return convertFloat(b, total, getType().getElementType());
}

RecordAttr RepackOp::inferRecord(FormatAttr format, int64_t depth,
                                 bool transposed) {
  // A scale repeats in every record, or part of one, that its block covers.
  int64_t block = format.getBlock()[transposed ? 1 : 0];
  unsigned group =
      block >= depth ? RecordAttr::kDepth : std::gcd(block, RecordAttr::kDepth);
  std::optional<unsigned> zero;
  if (!format.getZeroPacking())
    zero = format.getZeroOffset();
  if (format.getBits() != 4 || group < 16 || format.getScale().getWidth() != 16)
    return {};
  return RecordAttr::get(format.getContext(), format.getCode(), group,
                         format.getScale(), zero);
}

LogicalResult RepackOp::verify() {
  int64_t depth = getDepth(), columns = getColumns();
  SmallVector<int64_t> shape = {depth, columns};
  if (getTransposed())
    std::swap(shape[0], shape[1]);
  if (failed(verifyStored(*this, shape)))
    return failure();
  if (inferRecord(getFormat(), depth, getTransposed()) != getRecord())
    return emitOpError("expected records that hold ")
           << getFormat() << ", got " << getRecord();
  return verifyShape(*this, "records", getResult(),
                     getRecord().getShape(depth, columns));
}

LogicalResult FusedMatmulOp::verify() {
  if (getDepth() <= 0 || getDepth() % kDepthMultiple != 0)
    return emitOpError("expected K to be a static multiple of ")
           << kDepthMultiple << ", got " << formatShape(getDepth());
  ArrayRef<int64_t> shape = getInit().getType().getShape();
  if (failed(verifyShape(*this, "input", getInput(), {shape[0], getDepth()})) ||
      failed(verifyShape(*this, "records", getRecords(),
                         getRecord().getShape(getDepth(), shape[1]))))
    return failure();
  if (getMaps().size() != getExtras().size())
    return emitOpError("expected ")
           << getExtras().size() << " maps, got " << getMaps().size();
  for (auto [extra, map] :
       llvm::zip(getExtras(), getMaps().getAsValueRange<AffineMapAttr>())) {
    if (map.getNumDims() != 2 || !map.isProjectedPermutation())
      return emitOpError("expected a projection of (row, column), got ")
             << AffineMapAttr::get(map);
    if (failed(verifyShape(*this, "extra", extra,
                           applyPermutationMap(map, shape))))
      return failure();
  }
  return success();
}

LogicalResult FusedMatmulOp::verifyRegions() {
  SmallVector<Type> expected = {Float32Type::get(getContext())};
  for (Value extra : getExtras())
    expected.push_back(getElementTypeOrSelf(extra));
  if (!llvm::equal(getBody()->getArgumentTypes(), expected))
    return emitOpError("expected epilogue arguments (")
           << expected << "), got (" << getBody()->getArgumentTypes() << ")";
  Type element = getElementTypeOrSelf(getInit());
  auto yield = dyn_cast<YieldOp>(getBody()->getTerminator());
  if (!yield || yield.getValue().getType() != element)
    return emitOpError("expected the epilogue to yield ") << element;
  return success();
}

void FusedMatmulOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

Value FusedMatmulOp::inlineEpilogue(OpBuilder &builder, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(getBody()->getArguments(), arguments);
  for (Operation &op : getBody()->without_terminator())
    builder.clone(op, mapping);
  return mapping.lookup(getBody()->getTerminator()->getOperand(0));
}
