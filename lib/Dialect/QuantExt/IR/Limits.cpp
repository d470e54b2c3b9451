//===- Limits.cpp - The largest sizes that ops take -----------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

LogicalResult ext::verifyAtMost(Operation *op, StringRef what, int64_t size,
                                int64_t most) {
  if (size <= most)
    return success();
  return op->emitOpError("expected at most ")
         << most << " " << what << ", got " << size;
}

bool ext::hasAtMost(ArrayRef<int64_t> shape, int64_t most) {
  for (int64_t size : shape)
    most /= std::max<int64_t>(size, 1);
  return most > 0;
}

static LogicalResult verifySize(Operation *op, Type type) {
  constexpr unsigned kMaxIntegerBits = 128;
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !shaped.hasRank())
    return success();
  ArrayRef<int64_t> shape = shaped.getShape();
  if (!hasAtMost(shape, kMaxElements))
    return op->emitOpError("expected at most 2^56 elements, got ") << type;
  if (auto integer = dyn_cast<IntegerType>(shaped.getElementType());
      integer && failed(verifyAtMost(op, "bits in an element",
                                     integer.getWidth(), kMaxIntegerBits)))
    return failure();
  // The other ops hold whatever the host's own ops work on.
  if (!isa<QuantExtDialect>(op->getDialect()) ||
      isa<FusedGenericOp, YieldOp>(op) || shape.size() != 2)
    return success();
  return success(
      succeeded(verifyAtMost(op, "rows", shape[0], kMaxStaticRows)) &&
      succeeded(verifyAtMost(op, "columns", shape[1], kMaxWidth)));
}

LogicalResult ext::verifySizes(Operation *op) {
  auto fits = [&](Type type) { return succeeded(verifySize(op, type)); };
  return success(llvm::all_of(op->getOperandTypes(), fits) &&
                 llvm::all_of(op->getResultTypes(), fits));
}
