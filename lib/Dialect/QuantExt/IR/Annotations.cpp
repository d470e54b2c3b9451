//===- Annotations.cpp - Our attributes on other dialects' ops ------------===//
//
// Passes write these, but a user may hand in the IR of any level.
//
//===----------------------------------------------------------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace quant_opt::ext;

static LogicalResult verifyInteger(Operation *op, NamedAttribute attribute,
                                   int64_t least, int64_t most) {
  if (auto number = dyn_cast<IntegerAttr>(attribute.getValue());
      number && number.getType().isSignlessInteger() &&
      number.getValue().getBitWidth() <= 64 && number.getInt() >= least &&
      number.getInt() <= most)
    return success();
  return op->emitError("expected ")
         << attribute.getName().getValue() << " from " << least << " to "
         << most << ", got " << attribute.getValue();
}

static LogicalResult verifyTile(Operation *op, NamedAttribute attribute) {
  // A tile's elements are unrolled.
  constexpr int64_t kMaxTile = 4096;
  if (auto tile = dyn_cast<DenseI64ArrayAttr>(attribute.getValue());
      tile && hasAtMost(tile.asArrayRef(), kMaxTile) &&
      llvm::all_of(tile.asArrayRef(), [](int64_t size) { return size > 0; }))
    return success();
  return op->emitError("expected ")
         << attribute.getName().getValue() << " to be a shape of 1 to "
         << kMaxTile << " elements, got " << attribute.getValue();
}

static LogicalResult verifyRows(Operation *op, NamedAttribute attribute) {
  if (auto rows = dyn_cast<DenseI64ArrayAttr>(attribute.getValue());
      rows && rows.size() == 2 && 0 <= rows[0] && rows[0] <= rows[1])
    return success();
  return op->emitError("expected ")
         << attribute.getName().getValue()
         << " to be the fewest and the most rows, got " << attribute.getValue();
}

static LogicalResult verifyPart(Operation *op, NamedAttribute attribute) {
  if (auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue());
      name && name.getAttr() != op->getAttr(SymbolTable::getSymbolAttrName()))
    return success();
  return op->emitError("expected ")
         << attribute.getName().getValue() << " to name another function, got "
         << attribute.getValue();
}

LogicalResult
QuantExtDialect::verifyOperationAttribute(Operation *op,
                                          NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == kSegmentsAttr)
    return verifyInteger(op, attribute, 1, kMaxWidth);
  if (name == kThreadTileAttr || name == kWarpTileAttr)
    return verifyTile(op, attribute);
  if (name == kRowsAttr)
    return verifyRows(op, attribute);
  if (llvm::is_contained(kPartAttrs, name))
    return verifyPart(op, attribute);
  return success();
}

LogicalResult
QuantExtDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                          NamedAttribute attribute) {
  if (attribute.getName() == kPositionAttr)
    return verifyInteger(op, attribute, 0, UINT16_MAX);
  if (attribute.getName() == kRowDivisorAttr)
    return verifyInteger(op, attribute, 1, kMaxWidth);
  return success();
}

// A result's attributes move to an argument when it becomes a buffer.
LogicalResult QuantExtDialect::verifyRegionResultAttribute(
    Operation *op, unsigned region, unsigned index, NamedAttribute attribute) {
  return verifyRegionArgAttribute(op, region, index, attribute);
}
