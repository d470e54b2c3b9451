//===- Verifiers.cpp - Verifiers of kernel ops ----------------------------===//

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

static LogicalResult verifyType(Operation *op, StringRef what, Value value,
                                Type expected) {
  if (value.getType() == expected)
    return success();
  return op->emitOpError("expected ")
         << what << " of type " << expected << ", got " << value.getType();
}

static LogicalResult verifyInputTile(Operation *op, TileType tile,
                                     Value fragment) {
  if (Type element = getElementTypeOrSelf(fragment);
      element != tile.getElementType())
    return op->emitOpError("expected a tile of ")
           << element << ", got " << tile;
  return success();
}

template <typename Op>
static LogicalResult verifyCopy(Op op, TileType tile) {
  MemRefType source = op.getSource().getType();
  size_t rank = op.getZeroFill() || tile.holdsScales() ? 2 : 3;
  if (tile.getShape().size() != rank || source.getShape().size() != rank ||
      op.getOffsets().size() != rank)
    return op.emitOpError("expected a source, offsets and a tile of rank ")
           << rank << ", got " << source.getRank() << ", "
           << op.getOffsets().size() << " and " << tile.getShape().size();
  if (source.getElementType() != tile.getElementType() ||
      !source.getLayout().isIdentity())
    return op.emitOpError("expected a contiguous source of ")
           << tile.getElementType() << ", got " << source;
  int64_t width = source.getShape().back();
  if (op.getZeroFill() && (width <= 0 || width % tile.getPanelWidth() != 0))
    return op.emitOpError("expected a source of whole panels, got ") << source;
  if (rank == 3 && (source.isDynamicDim(0) || width != tile.getShape().back()))
    return op.emitOpError("expected a source of static depth, with records of ")
           << tile.getShape().back() << " words, got " << source;
  return success();
}

LogicalResult StageOp::verify() { return verifyCopy(*this, getType()); }

LogicalResult RingPutOp::verify() {
  return verifyCopy(*this, getRing().getType().getTile());
}

LogicalResult ContractOp::verify() {
  TileType input = getInput().getType();
  TileType records = getRecordTileType(getSchedule(), getRecord());
  bool hasPanels = getSchedule().getFamily() == ext::Family::Panel;
  if (!hasPanels && (input.getShape().size() != 2 || input.holdsScales()))
    return emitOpError("expected an input tile, got ") << input;
  if (getSchedule().getFamily() != ext::Family::Tile &&
      input.getElementBytes() == 1)
    return emitOpError("expected the tile family for an 8-bit input");
  if (getScales() && failed(verifyType(*this, "scales", getScales(),
                                       getScaleTileType(getSchedule()))))
    return failure();
  return success(
      succeeded(verifyType(
          *this, "input", getInput(),
          hasPanels
              ? records
              : getInputTileType(getSchedule(), input.getElementType()))) &&
      succeeded(verifyType(*this, "records", getRecords(), records)) &&
      succeeded(
          verifyType(*this, "sums", getSums(), getSumsType(getSchedule()))));
}

LogicalResult ReduceOp::verify() {
  Builder b(getContext());
  SmallVector<Type> expected = {b.getI32Type(), b.getI32Type(),
                                VectorType::get(2, b.getF32Type())};
  if (!llvm::equal(getBody()->getArgumentTypes(), expected))
    return emitOpError("expected epilogue arguments (")
           << expected << "), got (" << getBody()->getArgumentTypes() << ")";
  return verifyType(*this, "sums", getSums(), getSumsType(getSchedule()));
}

LogicalResult StoreIfOp::verify() {
  MemRefType buffer = getBuffer().getType();
  VectorType value = getValue().getType();
  if (!canStore(value) || value.getElementType() != buffer.getElementType() ||
      std::ssize(getIndices()) != buffer.getRank())
    return emitOpError("expected 16, 32 or 64 bits of the buffer's elements, "
                       "and an index for each axis");
  return success();
}

LogicalResult LoadRecordOp::verify() {
  if (getTile().getType().getShape().size() != 3)
    return emitOpError("expected a tile of records, got ")
           << getTile().getType();
  return success();
}

LogicalResult LoadFragmentsOp::verify() {
  TileType tile = getTile().getType();
  if (getRow() % 8 != 0 || getRow() >= tile.getShape()[0])
    return emitOpError("expected a multiple of 8 below ")
           << tile.getShape()[0] << " as the row, got " << getRow();
  return verifyInputTile(*this, tile, getFirst());
}

LogicalResult LoadScalesOp::verify() {
  TileType tile = getTile().getType();
  if (!tile.holdsScales() || getRow() >= tile.getShape()[1])
    return emitOpError("expected a tile of scales that has row ")
           << getRow() << ", got " << tile;
  return success();
}

LogicalResult DecodeOp::verify() {
  Type code = getCode();
  if ((!code.isUnsignedInteger() &&
       !isa<Float4E2M1FNType, Float8E4M3FNType>(code)) ||
      code.getIntOrFloatBitWidth() > std::min(8U, 16 - getShift()))
    return emitOpError("expected a code that fits in a half of the word, got ")
           << code << " at bit " << getShift();
  return success();
}

static LogicalResult verifyWarpgroupSums(Operation *op, TileType tile) {
  int64_t rows = tile.getShape()[0];
  if (rows % 8 != 0 || rows > 256)
    return op->emitOpError("expected a multiple of 8 rows, up to 256, got ")
           << rows;
  return verifyType(op, "sums", op->getResult(0), getProductsType(tile));
}

LogicalResult WarpgroupMmaOp::verify() {
  TileType tile = getTile().getType();
  return success(succeeded(verifyInputTile(*this, tile, getWeights())) &&
                 succeeded(verifyWarpgroupSums(*this, tile)));
}

LogicalResult NarrowMmaOp::verify() {
  TileType tile = getTile().getType();
  if (tile.getElementBytes() != 1)
    return emitOpError("expected a tile of 8-bit codes, got ") << tile;
  if (getSums() && failed(verifyType(*this, "sums", getSums(), getType())))
    return failure();
  return verifyWarpgroupSums(*this, tile);
}
