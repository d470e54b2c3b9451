//===- Rings.cpp - Rings as barriers and bulk copies ----------------------===//

#include "Patterns.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

namespace {
/// Where a step goes. A ring's barriers are all the full ones, then all the
/// empty ones; each pass around the ring flips the phase of both.
struct Slot {
  Value data;
  Value full;
  Value empty;
  Int parity;
};
} // namespace

static Slot getSlot(ImplicitLocOpBuilder &b, TypedValue<RingType> ring,
                    Value data, Value stepNumber) {
  int64_t stages = ring.getType().getStages();
  TileType tile = ring.getType().getTile();
  Int step(b, stepNumber), stage = step % stages;
  Value full = advance(
      b,
      getShared(b,
                ring.getDefiningOp<RingCreateOp>().getBarriersAttr().getInt()),
      stage * kBarrierBytes);
  return {advance(b, data,
                  stage * getSlotBytes(tile.getBytes(), tile.getSwizzled())),
          full, advance(b, full, Int::i32(b, stages * kBarrierBytes)),
          step / stages % 2};
}

/// True in one lane of the warp.
static Value elect(ImplicitLocOpBuilder &b) {
  return NVVM::ElectSyncOp::create(b, b.getI1Type(), nullptr);
}

static Replacement lowerCreate(ImplicitLocOpBuilder &b, RingCreateOp op,
                               RingCreateOp::Adaptor) {
  Value data = getShared(b, op.getOffsetAttr().getInt());
  emitIf(b, getThread(b).equals(0), [&] {
    for (int64_t stage = 0; stage < op.getType().getStages(); ++stage) {
      Slot slot = getSlot(b, op.getRing(), data, Int::i32(b, stage));
      NVVM::MBarrierInitOp::create(b, slot.full, Int::i32(b, 1), nullptr);
      NVVM::MBarrierInitOp::create(b, slot.empty, Int::i32(b, op.getWarps()),
                                   nullptr);
    }
  });
  return {data};
}

static Value getCacheHint(ImplicitLocOpBuilder &b, RingPutOp op) {
  if (!op.getReadOnce())
    return nullptr;
  return emitAssembly(b, b.getI64Type(),
                      "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;",
                      "=l", {}, /*hasSideEffects=*/false);
}

/// One copy for each chunk of K, of as many records as the source has left.
static void copyRecords(ImplicitLocOpBuilder &b, RingPutOp op,
                        const Slot &slot) {
  ArrayRef<int64_t> tile = op.getRing().getType().getTile().getShape();
  ArrayRef<int64_t> source = op.getSource().getType().getShape();
  int64_t recordBytes = tile[2] * 4;
  Int firstChunk(b, op.getOffsets()[0]), firstRecord(b, op.getOffsets()[1]);
  Int bytes = (Int::i32(b, source[1]) - firstRecord).min(tile[1]) * recordBytes;
  Type i64 = b.getI64Type();
  Int address(
      b, memref::ExtractAlignedPointerAsIndexOp::create(b, op.getSource()));
  Value base = LLVM::IntToPtrOp::create(
      b, getPointerType(b.getContext(), NVVM::NVVMMemorySpace::Global),
      Value(address.to(i64)));

  expectBytes(b, slot.full, bytes * tile[0]);
  Value hint = getCacheHint(b, op);
  for (int64_t i = 0; i < tile[0]; ++i) {
    Int chunk = (firstChunk + i).min(source[0] - 1);
    Int record = chunk.to(i64) * source[1] + firstRecord.to(i64);
    NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
        b, advance(b, slot.data, Int::i32(b, i * tile[1] * recordBytes)),
        advance(b, base, record * recordBytes), slot.full, bytes,
        /*multicastMask=*/nullptr, hint);
  }
}

/// Describes the source in front of the launch, and has the descriptor fetched
/// as the role starts, which is before it waits for anything.
static Value getTensorMap(ImplicitLocOpBuilder &b, RingPutOp op) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op->getParentOfType<gpu::LaunchOp>());
  Value map =
      TensorMapOp::create(b, b.getType<LLVM::LLVMPointerType>(), op.getSource(),
                          op.getRing().getType().getTile());
  Region *role = op->getParentRegion();
  while (isa<scf::ForOp>(role->getParentOp()))
    role = role->getParentRegion();
  b.setInsertionPointToStart(&role->front());
  NVVM::PrefetchOp::create(b, nullptr, nullptr, map, nullptr,
                           /*tensormap=*/true);
  return map;
}

static void copyMatrix(ImplicitLocOpBuilder &b, RingPutOp op,
                       const Slot &slot) {
  TileType tile = op.getRing().getType().getTile();
  Value map = getTensorMap(b, op);
  expectBytes(b, slot.full, Int::i32(b, tile.getBytes()));
  SmallVector<Value> at = {Int::i32(b, 0), op.getOffsets()[0],
                           Int(b, op.getOffsets()[1]) / tile.getPanelWidth()};
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, slot.data, map, at, slot.full, ValueRange(), /*multicastMask=*/nullptr,
      getCacheHint(b, op), NVVM::TMALoadMode::TILE, /*isCTAOnly=*/true,
      /*group=*/nullptr, /*predicate=*/nullptr);
}

static Replacement lowerPut(ImplicitLocOpBuilder &b, RingPutOp op,
                            RingPutOp::Adaptor operands) {
  Slot slot = getSlot(b, op.getRing(), operands.getRing(), op.getStep());
  // A new barrier counts as having finished the phase before its first.
  awaitPhase(b, slot.empty, slot.parity ^ 1);
  emitIf(b, elect(b), [&] {
    if (op.getZeroFill())
      copyMatrix(b, op, slot);
    else
      copyRecords(b, op, slot);
  });
  return {};
}

static Replacement lowerGet(ImplicitLocOpBuilder &b, RingGetOp op,
                            RingGetOp::Adaptor operands) {
  Slot slot = getSlot(b, op.getRing(), operands.getRing(), op.getStep());
  awaitPhase(b, slot.full, slot.parity);
  return {slot.data};
}

static Replacement lowerRelease(ImplicitLocOpBuilder &b, RingReleaseOp op,
                                RingReleaseOp::Adaptor operands) {
  Slot slot = getSlot(b, op.getRing(), operands.getRing(), op.getStep());
  Int arrives(b, elect(b));
  if (Value condition = op.getCondition())
    arrives = arrives & condition;
  // NVVM's arrival has no predicate.
  emitAssembly(
      b, {}, "@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", "r,b,~{memory}",
      {LLVM::PtrToIntOp::create(b, b.getI32Type(), slot.empty), arrives},
      /*hasSideEffects=*/true);
  return {};
}

void kernel::populateRingPatterns(const TypeConverter &converter,
                                  RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerCreate, lowerPut, lowerGet,
               lowerRelease);
}
