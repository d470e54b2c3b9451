//===- Handover.cpp - Sums that pass between blocks -----------------------===//

#include "Handover.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/TargetInfo.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

void quant_opt::emitHandover(ImplicitLocOpBuilder &b, SegmentOp segment,
                             int64_t steps, ext::ScheduleAttr schedule,
                             Value sums, function_ref<void(Value)> finish) {
  // A block helps with one tile at most, so each warp needs one slot.
  int64_t slots = int64_t{schedule.getBlocks()} * schedule.getWarps();
  int64_t groups = schedule.getRowGroups(),
          fragments = schedule.getRecords() * groups;
  auto fragmentType = VectorType::get(4, b.getF32Type());
  ImplicitLocOpBuilder host(b.getLoc(),
                            segment->getParentOfType<gpu::LaunchOp>());
  Value flags =
      memref::AllocOp::create(host, MemRefType::get(slots, b.getI64Type()));
  Value memory = memref::AllocOp::create(
      host, MemRefType::get({slots, fragments, int64_t{kWarpSize} * 4},
                            b.getF32Type()));

  auto getSlot = [&](Int block) {
    return block * schedule.getWarps() + getWarp(b);
  };
  auto forEachFragment =
      [&](Int slot, function_ref<void(ArrayRef<int64_t>, ValueRange)> visit) {
        Int lane = Int(b, PinOp::create(b, getThread(b))) % kWarpSize;
        for (int64_t i = 0; i < fragments; ++i)
          visit({i / groups, i % groups},
                {slot.toIndex(), Int::index(b, i), (lane * 4).toIndex()});
      };

  auto branch = scf::IfOp::create(b, Int(b, segment.getEnd()) < steps,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  Int own = getSlot(getBlock(b));
  forEachFragment(own, [&](ArrayRef<int64_t> place, ValueRange at) {
    vector::StoreOp::create(b, vector::ExtractOp::create(b, sums, place),
                            memory, at)
        .setAlignment(16);
  });
  FlagRaiseOp::create(b, flags, own);

  b.setInsertionPoint(branch.elseYield());
  auto loop = scf::ForOp::create(b, Int::i32(b, 0), segment.getHelpers(),
                                 Int::i32(b, 1), sums);
  b.setInsertionPointToStart(loop.getBody());
  Int helper = getSlot(getBlock(b) - (Int(b, loop.getInductionVar()) + 1) *
                                         schedule.getSharers());
  FlagTakeOp::create(b, flags, helper);
  Value totals = loop.getRegionIterArg(0);
  forEachFragment(helper, [&](ArrayRef<int64_t> place, ValueRange at) {
    auto part = vector::LoadOp::create(b, fragmentType, memory, at);
    part.setAlignment(16);
    Value total = arith::AddFOp::create(
        b, vector::ExtractOp::create(b, totals, place), part);
    totals = vector::InsertOp::create(b, total, totals, place);
  });
  scf::YieldOp::create(b, totals);
  b.setInsertionPointAfter(loop);
  finish(loop.getResult(0));
}
