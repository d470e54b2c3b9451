//===- QuantGPU.cpp - The dialect and its types ---------------------------===//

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
