//===- QuantExtOps.cpp - The dialect and its verifiers --------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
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

bool quant_opt::ext::isWeightArgument(BlockArgument argument) {
  auto readsWeight = [](Operation *user) {
    // What a matmul takes as its input changes from call to call.
    if (auto dequantize = dyn_cast<DequantizeOp>(user))
      return dequantize.getType().hasStaticShape() &&
             llvm::none_of(dequantize->getUses(), [](OpOperand &use) {
               return isa<MatmulOp, FusedMatmulOp>(use.getOwner()) &&
                      use.getOperandNumber() == 0;
             });
    return isa<RepackOp, SortGroupsOp>(user);
  };
  return argument.getOwner()->isEntryBlock() &&
         isa<FunctionOpInterface>(argument.getOwner()->getParentOp()) &&
         !argument.use_empty() &&
         llvm::all_of(argument.getUsers(), readsWeight);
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

static LogicalResult verifyPresence(Operation *op, StringRef what, Value value,
                                    bool expected) {
  if (!!value == expected)
    return success();
  return op->emitOpError(expected ? "expected " : "expected no ")
         << what
         << (expected ? ": the format stores them"
                      : ": the format stores none");
}

/// 8-bit floats may come as their bits.
static LogicalResult verifyElements(Operation *op, StringRef what, Value value,
                                    Type expected) {
  Type type = getElementTypeOrSelf(value);
  if (type == expected ||
      (type.isInteger(8) && expected.getIntOrFloatBitWidth() == 8))
    return success();
  return op->emitOpError("expected ")
         << what << " of " << expected << ", got " << type;
}

LogicalResult quant_opt::ext::verifyPacked(Operation *op, StringRef what,
                                           Value words, unsigned bits,
                                           PackingAttr packing,
                                           ArrayRef<int64_t> shape) {
  unsigned axis = packing.getAxis();
  if (llvm::is_contained(shape, 0) || ShapedType::isDynamic(shape[1]) ||
      ShapedType::isDynamic(shape[axis]))
    return op->emitOpError("expected elements, and no dynamic size but that of "
                           "rows packed one by one, got ")
           << formatShape(shape);
  unsigned width = getElementTypeOrSelf(words).getIntOrFloatBitWidth();
  size_t ordered = packing.getOrder().size();
  if (ordered != 0 && ordered * bits != width)
    return op->emitOpError("expected an order of lanes that fill the ")
           << width << " bits of a word of the " << what << ", got " << ordered
           << " lanes of " << bits;
  SmallVector<int64_t> packed(shape);
  packed[axis] = llvm::divideCeilSigned(shape[axis] * bits, int64_t{width});
  return verifyShape(op, what, words, packed);
}

LogicalResult quant_opt::ext::verifyStored(Operation *op, FormatAttr format,
                                           const StoredTensors &stored,
                                           ArrayRef<int64_t> shape) {
  if (failed(verifyPacked(op, "codes", stored.codes, format.getBits(),
                          format.getPacking(), shape)))
    return failure();
  if (Type type = getElementTypeOrSelf(stored.codes);
      isa<FloatType>(type) && type != format.getCode())
    return op->emitOpError("expected words or codes of ")
           << format.getCode() << ", got " << type;
  if (failed(verifyPresence(op, "zeros", stored.zeros,
                            format.getZeroPacking() || format.getZero())) ||
      failed(verifyPresence(op, "groups", stored.groups,
                            format.getGroups() != Groups::None)))
    return failure();

  SmallVector<int64_t> blocks;
  for (auto [size, block] : llvm::zip(shape, format.getBlock())) {
    if (ShapedType::isDynamic(size) && block != 1)
      return op->emitOpError("expected blocks of 1 row with dynamic rows, got ")
             << block;
    blocks.push_back(block == 1 ? size : llvm::divideCeilSigned(size, block));
  }
  unsigned axis = format.getGroupAxis();
  if (stored.groups &&
      failed(verifyShape(op, "groups", stored.groups, shape[axis])))
    return failure();
  if (format.getGroups() == Groups::Uneven && stored.scales)
    blocks[axis] = std::max<int64_t>(
        cast<ShapedType>(stored.scales.getType()).getDimSize(axis), 1);

  if (stored.scales &&
      (failed(verifyShape(op, "scales", stored.scales, blocks)) ||
       failed(verifyElements(op, "scales", stored.scales, format.getScale()))))
    return failure();
  if (!stored.zeros)
    return success();
  if (format.getZero())
    return success(
        succeeded(verifyShape(op, "zeros", stored.zeros, blocks)) &&
        succeeded(verifyElements(op, "zeros", stored.zeros, format.getZero())));
  if (Type type = getElementTypeOrSelf(stored.zeros); !type.isInteger())
    return op->emitOpError("expected zeros in words, got ") << type;
  return verifyPacked(op, "zeros", stored.zeros, format.getBits(),
                      format.getZeroPacking(), blocks);
}

LogicalResult UnpackOp::verify() {
  if (getBits() < 1 || getBits() > 8)
    return emitOpError("expected 1 to 8 bits, got ") << getBits();
  if (getType().getElementTypeBitWidth() < getBits())
    return emitOpError("expected result elements of at least ")
           << getBits() << " bits, got " << getType().getElementType();
  return verifyPacked(*this, "words", getWords(), getBits(), getPacking(),
                      getType().getShape());
}

LogicalResult DequantizeOp::verify() {
  if (!getGlobal() != (getFormat().getGlobal() == Global::None))
    return emitOpError(getGlobal()
                           ? "expected no global scale: the format has none"
                           : "expected a global scale: the format has one");
  if (getGlobal() && getGlobal().getType().getRank() == 1 &&
      failed(verifyShape(*this, "global scale", getGlobal(), 1)))
    return failure();
  return verifyStored(*this, getFormat(),
                      {getCodes(), getScales(), getZeros(), getGroups()},
                      getType().getShape());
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

LogicalResult SortGroupsOp::verify() {
  int64_t rows = getGroups().getType().getDimSize(0);
  if (rows <= 0)
    return emitOpError("expected a static number of rows, got ")
           << formatShape(rows);
  int64_t length =
      getLength(rows, getCountAttr().getInt(), getAlignmentAttr().getInt());
  if (getType().getDimSize(0) < length)
    return emitOpError("expected room for ")
           << length << " rows, got " << formatShape(getType().getShape());
  return success();
}

RecordAttr RepackOp::inferRecord(FormatAttr format, int64_t depth,
                                 int64_t columns, bool transposed) {
  unsigned axis = transposed ? 1 : 0;
  int64_t length = format.getBlock()[axis], width = format.getBlock()[1 - axis];
  bool isIndexed = format.getGroups() != Groups::None;
  if (isIndexed && format.getGroupAxis() != axis)
    return {};

  // A scale repeats in every record, or part of one, that its block covers.
  FloatType scale = format.getScale();
  int64_t group = std::gcd(length, RecordAttr::kDepth);
  if (isIndexed) {
    if (format.getGroups() == Groups::Uneven || group < RecordAttr::kMinGroup)
      group = RecordAttr::kMinGroup;
  } else if (length >= depth) {
    group = RecordAttr::kDepth;
    if (scale.getWidth() >= 16 && (width == 1 || width >= columns))
      scale = nullptr;
  }
  if (group < RecordAttr::kMinGroup)
    return {};
  Type zeros = format.getZeroPacking() ? format.getCode() : format.getZero();
  return RecordAttr::get(format.getContext(), format.getCode(), group, scale,
                         zeros, zeros ? 0 : format.getZeroOffset());
}

LogicalResult RepackOp::verify() {
  int64_t depth = getDepthAttr().getInt(), columns = getColumnsAttr().getInt();
  if (inferRecord(getFormat(), depth, columns, getTransposed()) != getRecord())
    return emitOpError("expected records that hold ")
           << getFormat() << ", got " << getRecord();
  if (!getScales() != !getRecord().getScale() || !getOrder() != !getGroups())
    return emitOpError("expected scales if the records hold them, and an order "
                       "if there are groups");
  SmallVector<int64_t> shape = {depth, columns};
  if (getTransposed())
    std::swap(shape[0], shape[1]);
  if (failed(verifyStored(*this, getFormat(),
                          {getCodes(), getScales(), getZeros(), getGroups()},
                          shape)))
    return failure();
  if (getOrder())
    depth = std::max(depth, getOrder().getType().getDimSize(0));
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
