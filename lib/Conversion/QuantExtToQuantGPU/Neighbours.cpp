//===- Neighbours.cpp - Generic ops inside a matmul -----------------------===//

#include "Neighbours.h"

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

ext::FusedGenericOp quant_opt::findBack(Operation *launch, Value buffer) {
  for (Operation *op = launch->getNextNode(); op; op = op->getNextNode())
    if (auto back = dyn_cast<ext::FusedGenericOp>(op);
        back && back.getSegments() &&
        llvm::is_contained(back.getInputs(), buffer))
      return back;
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

/// The barrier orders the block's stores to global memory before its loads.
void quant_opt::emitBack(ImplicitLocOpBuilder &b, ext::FusedGenericOp back,
                         ext::ScheduleAttr schedule, Int firstColumn,
                         int64_t width, int64_t columns) {
  RowPlan plan = planRows(back, back.getSegmentsAttr().getInt());
  int64_t segmentWidth = columns / plan.segments, perRow = width / segmentWidth;
  int64_t count = int64_t{schedule.getWarps()} * kWarpSize / plan.threads;
  BarrierOp::create(b, /*number=*/1, schedule.getWarps());
  auto loop = scf::ForOp::create(b, Int::index(b, 0),
                                 Int::index(b, schedule.getRows() * perRow),
                                 Int::index(b, count));
  b.setInsertionPointToStart(loop.getBody());

  Evaluator evaluator(b, back);
  Indexer &indexer = evaluator.indexer;
  Teams teams(evaluator, plan, count, plan.threads);
  Int rows = indexer.emit(evaluator.memory.getSize(back.getInits().front(), 0));
  Int number = indexer.emit(teams.getNumber()) + loop.getInductionVar();
  Int row = number / perRow,
      segment = firstColumn.toIndex() / segmentWidth + Value(number % perRow);
  Index ownRow = indexer.get(row.min(Value(rows - 1)));
  teams.run(back, ownRow,
            indexer.get(segment.min(plan.segments - 1), plan.segments),
            (row < Value(rows)) & Value(segment < plan.segments));
}
