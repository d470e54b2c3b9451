//===- Prologue.cpp - An input that each block computes -------------------===//

#include "Prologue.h"

#include "../GenericToGPU/Teams.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// A tile's swizzle moves pieces of this many elements.
static constexpr int64_t kPiece = 8;

ext::FusedGenericOp quant_opt::findFront(Value buffer) {
  for (Operation *user : buffer.getUsers())
    if (auto front = dyn_cast<ext::FusedGenericOp>(user);
        front && llvm::equal(front.getInits(), ValueRange(buffer)))
      return front;
  return nullptr;
}

static void fillTiles(ImplicitLocOpBuilder &b, ext::FusedGenericOp front,
                      Value scratch, TileType tile, int64_t threads,
                      Int firstStep, int64_t steps) {
  int64_t rows = tile.getShape()[0], depth = tile.getShape()[1];
  RowPlan plan = planRows(front, /*segments=*/1);
  Evaluator evaluator(b, front);
  Indexer &indexer = evaluator.indexer;
  Teams teams(evaluator, plan, rows, threads);
  // A team without a row repeats the last, whose sums nothing stores.
  Int own = indexer.emit(teams.getNumber());
  Index row =
      rows == 1
          ? 0
          : indexer.get(own.min(Value(indexer.emit(
                evaluator.memory.getSize(front.getInits().front(), 0) + -1))));
  for (const Phase &phase : plan.phases)
    teams.share(phase, row, 0);

  const Phase &last = plan.phases.back();
  int64_t run = last.run % kPiece == 0 &&
                        ext::FusedMatmulOp::kDepthMultiple % last.run == 0
                    ? last.run
                    : kPiece;
  Index first = indexer.get(firstStep.toIndex()) * depth;
  Value elements = viewScratch(b, scratch, 0, tile.getElementType());
  teams.deal(
      last, row, first, steps * depth, last.width, run,
      [&](ArrayRef<Result> results, Int isOwn) {
        SmallVector<Result> placed;
        for (int64_t i = 0; i < run; i += kPiece) {
          Int k = indexer.emit(results[i].at.back() + first * -1).toI32();
          Int byte =
              k / depth * getSlotBytes(tile.getBytes(), tile.getSwizzled()) +
              Value(getTileByte(tile, own.toI32(), k % depth, k & 0));
          Index piece =
              indexer.get((byte / (kPiece * tile.getElementBytes())).toIndex());
          for (int64_t j = 0; j < kPiece; ++j)
            placed.push_back({{piece * kPiece + j}, results[i + j].value});
        }
        evaluator.memory.store(elements, placed, isOwn);
      });
  evaluator.memory.hoistLoads();
}

Value quant_opt::emitPrologue(ImplicitLocOpBuilder &b,
                              ext::FusedGenericOp front,
                              ext::ScheduleAttr schedule, Int firstStep,
                              int64_t steps) {
  TileType tile = getInputTileType(
      schedule, getElementTypeOrSelf(front.getInits().front()));
  Value scratch =
      getScratch(b, steps * getSlotBytes(tile.getBytes(), tile.getSwizzled()));
  int64_t threads = getPrologueTeam(schedule);
  emitIf(b, getWarp(b) < schedule.getRows() * threads / kWarpSize, [&] {
    fillTiles(b, front, scratch, tile, threads, firstStep, steps);
  });
  BarrierOp::create(b, /*number=*/1, schedule.getWarps());
  return scratch;
}
