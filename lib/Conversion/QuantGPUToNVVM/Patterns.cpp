//===- Patterns.cpp - What the lowerings of kernel ops share --------------===//

#include "Patterns.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "quant-opt/Support/Emit.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

Converter::Converter(const TargetInfo &target) : target(target) {
  addConversion([](Type type) {
    return isa<TileType, RingType, MailboxType, TensorMemoryType>(type)
               ? getPointerType(type.getContext(),
                                NVVM::NVVMMemorySpace::Shared)
               : type;
  });
}

Type kernel::getPointerType(MLIRContext *context, NVVM::NVVMMemorySpace space) {
  return LLVM::LLVMPointerType::get(context, static_cast<unsigned>(space));
}

Value kernel::advance(ImplicitLocOpBuilder &b, Value pointer, Value bytes) {
  return LLVM::GEPOp::create(b, pointer.getType(), b.getI8Type(), pointer,
                             bytes, LLVM::GEPNoWrapFlags::inbounds);
}

Value kernel::getSharedBuffer(ImplicitLocOpBuilder &b) {
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  return gpu::DynamicSharedMemoryOp::create(
      b, MemRefType::get(ShapedType::kDynamic, b.getI8Type(),
                         MemRefLayoutAttrInterface(), space));
}

Value kernel::getShared(ImplicitLocOpBuilder &b, int64_t offset) {
  Int address(
      b, memref::ExtractAlignedPointerAsIndexOp::create(b, getSharedBuffer(b)));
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

Value kernel::elect(Emitter &b) {
  // The election came with the copy engine, whose instructions want it.
  if (b.target.hasBulkCopies)
    return NVVM::ElectSyncOp::create(b, b.getI1Type(), nullptr);
  NVVM::SyncWarpOp::create(b, Int::i32(b, -1));
  return getLane(b).equals(0);
}

void kernel::spin(ImplicitLocOpBuilder &b,
                  function_ref<Value(ImplicitLocOpBuilder &)> test,
                  bool pause) {
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &builder, Location loc, ValueRange) {
        ImplicitLocOpBuilder before(loc, builder);
        scf::ConditionOp::create(before, Int(before, test(before)).equals(0),
                                 ValueRange());
      },
      [&](OpBuilder &builder, Location loc, ValueRange) {
        ImplicitLocOpBuilder after(loc, builder);
        if (pause)
          NVVM::NanosleepOp::create(after, Int::i32(after, 20));
        scf::YieldOp::create(after);
      });
}

void kernel::awaitPhase(Emitter &b, Value barrier, Value parity) {
  // The older test returns at once, so a waiting warp must step aside itself.
  bool suspends = b.target.hasBulkCopies;
  spin(
      b,
      [&](ImplicitLocOpBuilder &b) {
        Type i1 = b.getI1Type();
        return suspends
                   ? NVVM::MBarrierTryWaitOp::create(b, i1, barrier, parity,
                                                     nullptr)
                         .getRes()
                   : NVVM::MBarrierTestWaitOp::create(b, i1, barrier, parity)
                         .getRes();
      },
      !suspends);
}

Value kernel::asPair(ImplicitLocOpBuilder &b, Value word, Type element) {
  return LLVM::BitcastOp::create(b, VectorType::get(2, element), word);
}

Value kernel::asWord(ImplicitLocOpBuilder &b, Value pair) {
  return LLVM::BitcastOp::create(b, b.getI32Type(), pair);
}

Value kernel::getRemote(ImplicitLocOpBuilder &b, Value local, Value rank) {
  Value remote = NVVM::MapaOp::create(
      b, getPointerType(b.getContext(), NVVM::NVVMMemorySpace::SharedCluster),
      local, rank);
  return LLVM::PtrToIntOp::create(b, b.getI32Type(), remote);
}

Value kernel::getGlobal(ImplicitLocOpBuilder &b, Value buffer) {
  Int address(b, memref::ExtractAlignedPointerAsIndexOp::create(b, buffer));
  return LLVM::IntToPtrOp::create(
      b, getPointerType(b.getContext(), NVVM::NVVMMemorySpace::Global),
      Value(address.to(b.getI64Type())));
}

void kernel::expectBytes(ImplicitLocOpBuilder &b, Value barrier, Value bytes) {
  NVVM::MBarrierArriveExpectTxOp::create(b, TypeRange(),
                                         ValueRange{barrier, bytes});
}

SmallVector<Value> kernel::takeApart(ImplicitLocOpBuilder &b, Value vector,
                                     int64_t rank) {
  if (rank == 0)
    return {vector};
  SmallVector<Value> items;
  for (int64_t i = 0; i < cast<VectorType>(vector.getType()).getDimSize(0); ++i)
    items.append(
        takeApart(b, vector::ExtractOp::create(b, vector, i), rank - 1));
  return items;
}

Value kernel::putTogether(ImplicitLocOpBuilder &b, VectorType type,
                          ArrayRef<Value> items) {
  auto item = dyn_cast<VectorType>(items.front().getType());
  ArrayRef<int64_t> shape =
      type.getShape().drop_back(item ? item.getRank() : 0);
  Value vector = arith::ConstantOp::create(b, b.getZeroAttr(type));
  for (auto [i, value] : llvm::enumerate(items))
    vector = vector::InsertOp::create(
        b, value, vector,
        delinearize(static_cast<int64_t>(i), computeStrides(shape)));
  return vector;
}

SmallVector<Value> kernel::getMembers(ImplicitLocOpBuilder &b,
                                      Value aggregate) {
  SmallVector<Value> members;
  size_t count =
      cast<LLVM::LLVMStructType>(aggregate.getType()).getBody().size();
  for (int64_t i : llvm::seq<int64_t>(count))
    members.push_back(LLVM::ExtractValueOp::create(b, aggregate, i));
  return members;
}

Value kernel::pin(ImplicitLocOpBuilder &b, Value value) {
  return emitAssembly(b, value.getType(), "",
                      value.getType().isF32() ? "=f,0" : "=r,0", value,
                      /*hasSideEffects=*/true);
}

Int kernel::getMatrixAddress(ImplicitLocOpBuilder &b, Value pointer) {
  Int start(b, LLVM::PtrToIntOp::create(b, b.getI32Type(), pointer));
  return start >> 4 & 0x3fff;
}

void kernel::synchronizeWarps(ImplicitLocOpBuilder &b, unsigned number,
                              unsigned warps) {
  Value id = Int::i32(b, number);
  NVVM::BarrierOp::create(b, TypeRange(), id,
                          Int::i32(b, int64_t{warps} * kWarpSize), nullptr,
                          nullptr);
}
