//===- Patterns.cpp - What the lowerings of kernel ops share --------------===//

#include "Patterns.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

Type kernel::getPointerType(MLIRContext *context, NVVM::NVVMMemorySpace space) {
  return LLVM::LLVMPointerType::get(context, static_cast<unsigned>(space));
}

Value kernel::advance(ImplicitLocOpBuilder &b, Value pointer, Value bytes) {
  return LLVM::GEPOp::create(b, pointer.getType(), b.getI8Type(), pointer,
                             bytes, LLVM::GEPNoWrapFlags::inbounds);
}

Value kernel::getShared(ImplicitLocOpBuilder &b, int64_t offset) {
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  Value buffer = gpu::DynamicSharedMemoryOp::create(
      b, MemRefType::get(ShapedType::kDynamic, b.getI8Type(),
                         MemRefLayoutAttrInterface(), space));
  Int address(b, memref::ExtractAlignedPointerAsIndexOp::create(b, buffer));
  Value base = LLVM::IntToPtrOp::create(
      b, getPointerType(b.getContext(), NVVM::NVVMMemorySpace::Shared),
      Value(address.to(b.getI64Type())));
  return advance(b, base, Int::i32(b, offset));
}

Value kernel::emitAssembly(ImplicitLocOpBuilder &b, TypeRange results,
                           StringRef text, StringRef constraints,
                           ValueRange operands, bool hasSideEffects) {
  SmallVector<Type> types(results);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  return LLVM::InlineAsmOp::create(b, types, operands, text, constraints,
                                   hasSideEffects, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None,
                                   /*asm_dialect=*/nullptr,
                                   /*operand_attrs=*/nullptr)
      .getRes();
}

void kernel::awaitPhase(ImplicitLocOpBuilder &b, Value barrier, Value parity) {
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &builder, Location loc, ValueRange) {
        ImplicitLocOpBuilder test(loc, builder);
        Int done(test, NVVM::MBarrierTryWaitOp::create(
                           test, test.getI1Type(), barrier, parity, nullptr));
        scf::ConditionOp::create(test, done.equals(0), ValueRange());
      },
      [](OpBuilder &builder, Location loc, ValueRange) {
        scf::YieldOp::create(builder, loc);
      });
}

void kernel::expectBytes(ImplicitLocOpBuilder &b, Value barrier, Value bytes) {
  NVVM::MBarrierArriveExpectTxOp::create(b, TypeRange(),
                                         ValueRange{barrier, bytes});
}
