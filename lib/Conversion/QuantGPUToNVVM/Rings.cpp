//===- Rings.cpp - Rings as slots and their barriers ----------------------===//

#include "Copies.h"

#include "quant-opt/Target/Resources.h"
#include <cmath>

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

static Replacement lowerCreate(Emitter &b, RingCreateOp op,
                               RingCreateOp::Adaptor) {
  Value data = getShared(b, op.getOffsetAttr().getInt());
  emitIf(b, getThread(b).equals(0), [&] {
    for (int64_t stage = 0; stage < op.getType().getStages(); ++stage) {
      Slot slot = getSlot(b, op.getRing(), data, Int::i32(b, stage));
      NVVM::MBarrierInitOp::create(
          b, slot.full,
          Int::i32(b, isCopiedByLanes(op.getType().getTile(), b.target)
                          ? kWarpSize
                          : 1),
          nullptr);
      NVVM::MBarrierInitOp::create(
          b, slot.empty,
          Int::i32(b, op.getWarps() * (op.getMulticast() ? 2 : 1)), nullptr);
    }
  });
  return {data};
}

/// How many of the ring's copies may be under way at once. More than it takes
/// to keep memory busy only lengthen the queues that inputs and results wait
/// in.
static int64_t countInFlight(RingPutOp op, const TargetInfo &target) {
  constexpr double kMicroseconds = 1.55;
  RingType ring = op.getRing().getType();
  if (!op.getInvariant() || !target.hasBulkCopies)
    return ring.getStages();
  double bytes =
      kMicroseconds * target.bytesPerMicrosecond / target.multiprocessors;
  return std::max<int64_t>(
      std::lround(bytes / static_cast<double>(ring.getTile().getBytes())), 2);
}

static Replacement lowerPut(Emitter &b, RingPutOp op,
                            RingPutOp::Adaptor operands) {
  Slot slot = getSlot(b, op.getRing(), operands.getRing(), op.getStep());
  // A new barrier counts as having finished the phase before its first.
  awaitPhase(b, slot.empty, slot.parity ^ 1);
  int64_t stages = op.getRing().getType().getStages();
  if (int64_t most = countInFlight(op, b.target); most < stages) {
    Slot earlier = getSlot(b, op.getRing(), operands.getRing(),
                           Int(b, op.getStep()) + (2 * stages - most));
    awaitPhase(b, earlier.full, earlier.parity);
  }
  emitCopy(b, op, slot.data, slot.full);
  return {};
}

static Replacement lowerGet(Emitter &b, RingGetOp op,
                            RingGetOp::Adaptor operands) {
  Slot slot = getSlot(b, op.getRing(), operands.getRing(), op.getStep());
  awaitPhase(b, slot.full, slot.parity);
  // Warpgroups read through another proxy than the one that lanes write by.
  TileType tile = op.getRing().getType().getTile();
  ext::ScheduleAttr schedule =
      getSchedule(op->getParentOfType<gpu::LaunchOp>());
  if (schedule && schedule.getFamily() == ext::Family::Tile &&
      isCopiedByLanes(tile, b.target) && !tile.holdsScales())
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  return {slot.data};
}

static Replacement lowerRelease(Emitter &b, RingReleaseOp op,
                                RingReleaseOp::Adaptor operands) {
  // A step that is not released may be -1.
  Slot slot =
      getSlot(b, op.getRing(), operands.getRing(),
              Int(b, op.getStep()) + op.getRing().getType().getStages());
  bool isShared = op.getRing().getDefiningOp<RingCreateOp>().getMulticast();
  Int arrives(b, isShared ? getLane(b) < 2 : elect(b));
  if (Value condition = op.getCondition())
    arrives = arrives & condition;
  if (op.getAfterMma()) {
    emitIf(b, arrives,
           [&] { NVVM::Tcgen05CommitOp::create(b, slot.empty, nullptr); });
    return {};
  }
  // NVVM's arrival has no predicate.
  Value address = isShared
                      ? getRemote(b, slot.empty, getLane(b) % 2)
                      : LLVM::PtrToIntOp::create(b, b.getI32Type(), slot.empty);
  emitAssembly(b, {},
               isShared ? "@$1 mbarrier.arrive.shared::cluster.b64 _, [$0];"
                        : "@$1 mbarrier.arrive.shared.b64 _, [$0];",
               "r,b,~{memory}", {address, arrives},
               /*hasSideEffects=*/true);
  return {};
}

static Replacement lowerScratch(Emitter &b, ScratchOp op, ScratchOp::Adaptor) {
  Value all = getSharedBuffer(b);
  return {memref::ViewOp::create(b, op.getType(), all,
                                 Int::index(b, op.getOffsetAttr().getInt()),
                                 ValueRange())};
}

static Replacement lowerViewTile(Emitter &b, ViewTileOp op,
                                 ViewTileOp::Adaptor) {
  Value first = getShared(
      b, op.getBytes().getDefiningOp<ScratchOp>().getOffsetAttr().getInt());
  return {advance(
      b, first,
      Int(b, op.getNumber()) *
          getSlotBytes(op.getType().getBytes(), op.getType().getSwizzled()))};
}

void kernel::populateRingPatterns(const Converter &converter,
                                  RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerCreate, lowerPut, lowerGet,
               lowerRelease, lowerScratch, lowerViewTile);
}
