//===- QuantExtOps.cpp - The dialect --------------------------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "Verify.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/InliningUtils.h"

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
  registerBytecode();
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

int64_t quant_opt::ext::countBlocks(int64_t size, int64_t each) {
  return ShapedType::isDynamic(size) ? size
                                     : llvm::divideCeilSigned(size, each);
}

LogicalResult quant_opt::ext::verifyShape(Operation *op, StringRef what,
                                          Value value,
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
