//===- QuantGPU.cpp - The dialect and its verifiers -----------------------===//

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

static ParseResult parseTile(AsmParser &parser, SmallVector<int64_t> &shape,
                             Type &element, bool &swizzled) {
  if (parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element))
    return failure();
  swizzled = succeeded(parser.parseOptionalComma());
  return swizzled ? parser.parseKeyword("swizzled") : ParseResult(success());
}

static void printTile(AsmPrinter &printer, ArrayRef<int64_t> shape,
                      Type element, bool swizzled) {
  printer.printDimensionList(shape);
  printer << "x" << element << (swizzled ? ", swizzled" : "");
}

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUTypes.cpp.inc"

#define GET_OP_CLASSES
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUOps.cpp.inc"

void QuantGPUDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUOps.cpp.inc"
      >();
}

LogicalResult TileType::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<int64_t> shape, Type element,
                               bool swizzled) {
  // The largest schedule's is smaller; whether it fits is up to the target.
  constexpr int64_t kMaxElements = 1 << 20;
  if (!ext::hasAtMost(shape, kMaxElements))
    return emitError() << "expected a tile of at most " << kMaxElements
                       << " elements, got " << ext::formatShape(shape);
  bool isOperand = isa<Float16Type, BFloat16Type, Float8E4M3FNType>(element) ||
                   element.isSignlessInteger(8);
  bool isInput =
      shape.size() == 2 && isOperand &&
      shape[1] * element.getIntOrFloatBitWidth() / 8 % kLineBytes == 0 &&
      (swizzled || shape[0] == 1);
  bool isScales = shape.size() == 2 && element.isF32() && !swizzled;
  bool isRecords = shape.size() == 3 && element.isInteger(32) &&
                   shape[2] % 4 == 0 && !swizzled;
  if ((!isInput && !isScales && !isRecords) || llvm::is_contained(shape, 0))
    return emitError()
           << "expected whole panels of an input, swizzled if of several rows, "
              "or scales of f32, or records of i32, got "
           << ext::formatShape(shape) << " of " << element;
  return success();
}

LogicalResult RingType::verify(function_ref<InFlightDiagnostic()> emitError,
                               unsigned stages, TileType) {
  constexpr unsigned kMaxStages = 1024;
  if (stages < 1 || stages > kMaxStages)
    return emitError() << "expected 1 to " << kMaxStages << " stages, got "
                       << stages;
  return success();
}

LogicalResult MailboxType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  unsigned slots) {
  constexpr unsigned kMaxSlots = 1 << 20;
  if (slots > kMaxSlots)
    return emitError() << "expected at most " << kMaxSlots << " slots, got "
                       << slots;
  return success();
}

int64_t TileType::getBytes() const {
  return ShapedType::getNumElements(getShape()) * getElementBytes();
}

VectorType kernel::getSumsType(ext::ScheduleAttr schedule) {
  return VectorType::get({schedule.getRecords(), schedule.getRowGroups(), 4},
                         Float32Type::get(schedule.getContext()));
}

VectorType kernel::getProductsType(TileType input) {
  Builder b(input.getContext());
  return VectorType::get({input.getShape()[0] / 8, 4},
                         input.getElementType().isInteger()
                             ? Type(b.getI32Type())
                             : b.getF32Type());
}

TileType kernel::getInputTileType(ext::ScheduleAttr schedule, Type element) {
  return TileType::get(schedule.getContext(),
                       {schedule.getRows(), schedule.getStepDepth()}, element,
                       /*swizzled=*/schedule.getRows() > 1);
}

TileType kernel::getScaleTileType(ext::ScheduleAttr schedule) {
  return TileType::get(
      schedule.getContext(), {schedule.getWarpsK(), schedule.getRows()},
      Float32Type::get(schedule.getContext()), /*swizzled=*/false);
}

TileType kernel::getRecordTileType(ext::ScheduleAttr schedule,
                                   ext::RecordAttr record) {
  SmallVector<int64_t> shape = {schedule.getWarpsK(), schedule.getTileRecords(),
                                record.getWords()};
  if (schedule.getFamily() == ext::Family::Panel)
    shape = record.getPanelsShape(1, 1);
  return TileType::get(schedule.getContext(), shape,
                       IntegerType::get(schedule.getContext(), 32),
                       /*swizzled=*/false);
}

quant_opt::Int kernel::getTileByte(TileType tile, Int row, Int k, Int further) {
  Int line = k / tile.getPanelWidth() * tile.getShape()[0] + row;
  Int piece = k % tile.getPanelWidth() / 8 + further;
  return line * TileType::kLineBytes +
         (tile.getSwizzled() ? piece ^ line % 8 : piece) * 16;
}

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
  if (!hasPanels && input.getShape().size() != 2)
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
