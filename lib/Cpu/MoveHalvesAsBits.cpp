//===- MoveHalvesAsBits.cpp - 16-bit floats as integers -------------------===//

#include "quant-opt/Cpu/Passes.h"

namespace quant_opt::cpu {
#define GEN_PASS_DEF_MOVEHALVESASBITSPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;

/// The type of the bits of 16-bit floats, or null for any other type.
static Type getBitsType(Type type) {
  if (!isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type)))
    return nullptr;
  Type bits = IntegerType::get(type.getContext(), 16);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(bits) : bits;
}

static void moveAsBits(Operation *op) {
  if (!isa<LLVM::ExtractElementOp, LLVM::InsertElementOp, LLVM::LoadOp,
           LLVM::masked_gather, LLVM::SelectOp, LLVM::ShuffleVectorOp,
           LLVM::StoreOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (Type bits = getBitsType(operand.get().getType()))
      operand.set(LLVM::BitcastOp::create(b, bits, operand.get()));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (Type bits = getBitsType(result.getType())) {
      auto floats = LLVM::BitcastOp::create(b, result.getType(), result);
      result.replaceAllUsesExcept(floats, floats);
      result.setType(bits);
    }
  }
}

namespace {
struct MoveHalvesAsBits
    : quant_opt::cpu::impl::MoveHalvesAsBitsPassBase<MoveHalvesAsBits> {
  void runOnOperation() override { getOperation()->walk(moveAsBits); }
};
} // namespace
