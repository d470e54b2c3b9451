//===- FormatOps.cpp - Verifiers of stored formats ------------------------===//

#include "Verify.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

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

/// Fails on `op` unless `words` packs codes of `shape`.
static LogicalResult verifyPacked(Operation *op, StringRef what, Value words,
                                  unsigned bits, PackingAttr packing,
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
           << width << " bits of each word, in the " << what << ", got "
           << ordered << " lanes of " << bits;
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

template <typename Op>
static LogicalResult verifyCodes(Op op, RankedTensorType codes, Value words) {
  if (op.getBits() < 1 || op.getBits() > 8)
    return op.emitOpError("expected 1 to 8 bits, got ") << op.getBits();
  if (codes.getElementTypeBitWidth() < op.getBits())
    return op.emitOpError("expected codes in elements of at least ")
           << op.getBits() << " bits, got " << codes.getElementType();
  return verifyPacked(op, "words", words, op.getBits(), op.getPacking(),
                      codes.getShape());
}

LogicalResult PackOp::verify() {
  return verifyCodes(*this, getCodes().getType(), getResult());
}

LogicalResult UnpackOp::verify() {
  return verifyCodes(*this, getType(), getWords());
}

static LogicalResult verifyGlobal(Operation *op, FormatAttr format,
                                  Value global) {
  if (!global != (format.getGlobal() == Global::None))
    return op->emitOpError(global
                               ? "expected no global scale: the format has none"
                               : "expected a global scale: the format has one");
  if (global && cast<ShapedType>(global.getType()).getRank() == 1)
    return verifyShape(op, "global scale", global, 1);
  return success();
}

LogicalResult DequantizeOp::verify() {
  if (failed(verifyGlobal(*this, getFormat(), getGlobal())))
    return failure();
  return verifyStored(*this, getFormat(),
                      {getCodes(), getScales(), getZeros(), getGroups()},
                      getType().getShape());
}

LogicalResult QuantizeOp::verify() {
  FormatAttr format = getFormat();
  if (format.getGroups() != Groups::None)
    return emitOpError("expected a format without a group index");
  if (getRoundScalesUp() && !isa<Float8E8M0FNUType>(format.getScale()))
    return emitOpError("expected scales of f8E8M0FNU to round up, got ")
           << format.getScale();
  if (failed(verifyGlobal(*this, format, getGlobal())))
    return failure();
  return verifyStored(*this, format,
                      {getCodes(), getScales(), getZeros(), nullptr},
                      getInput().getType().getShape());
}

LogicalResult GlobalScaleOp::verify() {
  if (getFormat().getGlobal() == Global::None ||
      !isa<FloatType>(getFormat().getCode()) ||
      !isa<Float8E4M3FNType>(getFormat().getScale()))
    return emitOpError("expected a format with float codes, scales of f8E4M3FN "
                       "and a global "
                       "scale, got ")
           << getFormat();
  return success();
}

LogicalResult SwizzleScalesOp::verify() {
  ArrayRef<int64_t> shape = getScales().getType().getShape();
  if (shape[0] == 0 || shape[1] <= 0)
    return emitOpError("expected rows, and a static number of columns, got ")
           << formatShape(shape);
  SmallVector<int64_t> tiles = {countBlocks(shape[0], getTileRows()),
                                countBlocks(shape[1], 4), 4 * getTileRows()};
  if (getLayout() == Swizzle::Columns)
    std::swap(tiles[0], tiles[1]);
  return verifyShape(*this, "result", getResult(), tiles);
}
