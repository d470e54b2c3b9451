//===- WidenSubBytes.cpp - A byte for each narrow temporary element -------===//

#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt {
#define GEN_PASS_DEF_WIDENSUBBYTESPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

static bool isSubByte(Type type) {
  return type.isSignlessIntOrFloat() && type.getIntOrFloatBitWidth() > 1 &&
         type.getIntOrFloatBitWidth() < 8;
}

static bool holdsSubBytes(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isSubByte(tensor.getElementType());
}

static bool canWiden(Operation *op) {
  return (llvm::none_of(op->getOperandTypes(), holdsSubBytes) &&
          llvm::none_of(op->getResultTypes(), holdsSubBytes)) ||
         (isa<arith::ConstantOp>(op) &&
          isa<DenseElementsAttr>(cast<arith::ConstantOp>(op).getValue())) ||
         isa<linalg::GenericOp, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::ConcatOp, tensor::DimOp, tensor::EmptyOp,
             tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp,
             tensor::InsertSliceOp>(op);
}

/// Makes `element` a byte. Its users get its low bits, as the type it had.
static void loadAsByte(Value element) {
  Type type = element.getType();
  if (!isSubByte(type))
    return;
  ImplicitLocOpBuilder b(element.getLoc(), element.getContext());
  b.setInsertionPointAfterValue(element);
  element.setType(b.getI8Type());
  if (element.use_empty())
    return;
  auto bits = arith::TruncIOp::create(
      b, b.getIntegerType(type.getIntOrFloatBitWidth()), element);
  element.replaceAllUsesExcept(b.createOrFold<arith::BitcastOp>(type, bits),
                               bits);
}

static void storeAsByte(OpOperand &element) {
  Type type = element.get().getType();
  if (!isSubByte(type))
    return;
  ImplicitLocOpBuilder b(element.getOwner()->getLoc(), element.getOwner());
  Int bits(b,
           b.createOrFold<arith::BitcastOp>(
               b.getIntegerType(type.getIntOrFloatBitWidth()), element.get()));
  element.set(bits.to(b.getI8Type()));
}

static void widen(Operation *op) {
  Builder b(op);
  if (isa<tensor::ExtractOp>(op))
    loadAsByte(op->getResult(0));
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    for (OpOperand &operand : op->getOpOperands())
      if (!generic.isScalar(&operand))
        loadAsByte(generic.getMatchingBlockArgument(&operand));
    llvm::for_each(generic.getBody()->getTerminator()->getOpOperands(),
                   storeAsByte);
  }
  for (Value result : op->getResults()) {
    if (!holdsSubBytes(result.getType()))
      continue;
    auto type = cast<ShapedType>(result.getType());
    result.setType(type.clone(b.getI8Type()));
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      constant.setValueAttr(
          cast<DenseElementsAttr>(constant.getValue())
              .bitcast(b.getIntegerType(type.getElementTypeBitWidth()))
              .mapValues(b.getI8Type(),
                         [](const APInt &bits) { return bits.zext(8); }));
  }
}

namespace {

struct WidenSubBytes : quant_opt::impl::WidenSubBytesPassBase<WidenSubBytes> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (llvm::none_of(function.getArgumentTypes(), holdsSubBytes) &&
        !function
             .walk([](Operation *op) {
               return WalkResult(success(canWiden(op)));
             })
             .wasInterrupted())
      function.walk(widen);
  }
};

} // namespace
