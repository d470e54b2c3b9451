//===- MapTilesToBlocks.cpp - From forall to a launch ---------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "Slice.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt {
#define GEN_PASS_DEF_MAPTILESTOBLOCKSPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using namespace quant_opt::ext;
using namespace quant_opt::kernel;

/// Copies go by tensor map, which needs a contiguous source.
static void makeContiguous(ImplicitLocOpBuilder &b, scf::ForallOp forall,
                           FusedMatmulOp matmul) {
  TypedValue<MemRefType> input = getSlice(matmul.getInput(), forall).whole;
  if (input.getType().getLayout().isIdentity())
    return;
  Value copy =
      memref::AllocOp::create(b, memref::getMixedSizes(b, b.getLoc(), input),
                              input.getType().getElementType());
  memref::CopyOp::create(b, input, copy);
  Value tile = copy;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(matmul);
  if (matmul.getInput() != input) {
    SmallVector<OpFoldResult> strides(2, b.getIndexAttr(1));
    tile = memref::SubViewOp::create(
        b, copy, getSlice(matmul.getInput(), forall).offsets,
        memref::getMixedSizes(b, b.getLoc(), matmul.getInput()), strides);
  }
  matmul.getInputMutable().assign(tile);
}

/// The row and column of tile number `tile`. Tiles that run together should
/// share operands in L2, so they fill a band of rows before moving right:
///
///   0 2 4 6      (band = 2)
///   1 3 5 7
///   8 9 . .
static SmallVector<Int, 2> locateTile(Int tile, Int rowTiles, Int columnTiles,
                                      int64_t band) {
  if (band == 1)
    return {tile / columnTiles, tile % columnTiles};
  Int firstRow = tile / (columnTiles * band) * band;
  Int height = (rowTiles - firstRow).min(band);
  Int inBand = tile % (columnTiles * band);
  return {firstRow + inBand % height, inBand / height};
}

static SmallVector<Int, 2> countTiles(ImplicitLocOpBuilder &b,
                                      scf::ForallOp forall) {
  SmallVector<Int, 2> counts;
  for (auto [end, step] :
       llvm::zip(forall.getUpperBound(b), forall.getStaticStep()))
    counts.push_back(Int(b, end).ceilDiv(step));
  return counts;
}

static Attribute describe(scf::ForallOp forall, FusedMatmulOp matmul) {
  MemRefType output = getSlice(matmul.getInit(), forall).whole.getType();
  MemRefType records = getSlice(matmul.getRecords(), forall).whole.getType();
  return DenseI64ArrayAttr::get(
      matmul.getContext(),
      {matmul.getDepth(), output.getDimSize(1) * matmul.getSums(),
       records.getNumElements() * 4,
       output.isDynamicDim(0) ? -1 : output.getDimSize(0)});
}

/// Opens a loop over the segments that `worker` takes of `tiles` tiles, and
/// returns the tile of each. It takes whole tiles while two rounds or more are
/// left, and then an equal run of the remaining steps:
///
///   tile     | 0 0 0 | 1 1 1 | 2 2 2 | 3 3 3 |
///   worker   | 0 0 0 | 0 1 1 | 1 1 2 | 2 2 2 |
///
/// It takes those tiles from the last to the first. So it starts with the one
/// that it only helps with, and waits only for workers before it, which have
/// begun.
static Int dealSteps(ImplicitLocOpBuilder &b, Int worker, Int workers,
                     Int tiles, int64_t steps) {
  Int rounds = (tiles / workers).max(1) - 1;
  Int whole = rounds * workers, shared = (tiles - whole) * steps;
  Type i64 = b.getI64Type();
  auto getStart = [&](Int number) {
    return (number.to(i64) * shared.to(i64) / workers.to(i64)).toI32();
  };
  Int start = getStart(worker), end = getStart(worker + 1);
  Int last = (end - 1) / steps;
  // The worker that has the first step of this one's first tile.
  Int opener = (((start / steps * steps + 1).to(i64) * workers.to(i64) - 1) /
                shared.to(i64))
                   .toI32();
  auto loop = scf::ForOp::create(
      b, Int::i32(b, 0), rounds + last + 1 - start / steps, Int::i32(b, 1));
  b.setInsertionPointToStart(loop.getBody());
  Int round(b, loop.getInductionVar()), isWhole = round < rounds;
  Int tile = last + rounds - round.max(rounds), base = tile * steps,
      zero = Int::i32(b, 0);
  Int first = isWhole.select(zero, start.max(base) - base);
  SegmentOp::create(b, first,
                    isWhole.select(Int::i32(b, steps), (end - base).min(steps)),
                    first.equals(0).select(zero, worker - opener));
  return isWhole.select(round * workers + worker, whole + tile);
}

static LogicalResult mapToBlocks(scf::ForallOp forall, FusedMatmulOp matmul) {
  ScheduleAttr schedule = matmul.getScheduleAttr();
  if (!schedule || forall.getNumResults() != 0 ||
      !forall.getStaticLowerBound().equals({0, 0}) ||
      !forall.getStaticStep().equals(
          {schedule.getRows(), matmul.getTileWidth()}))
    return matmul.emitOpError("expected buffers, tiled as its schedule says");

  ImplicitLocOpBuilder b(matmul.getLoc(), forall);
  makeContiguous(b, forall, matmul);
  SmallVector<Int, 2> counts = countTiles(b, forall);
  // A worker is the blocks that take one tile, or two that share their input.
  int64_t sharers = schedule.getSharers(), size = sharers * schedule.getSplit();
  int64_t blocks = schedule.getBlocks(),
          steps = schedule.getSteps(matmul.getDepth());
  Int lastColumn = counts[1] - 1;
  counts[1] = counts[1].ceilDiv(sharers);
  // A mailbox is used once, so a block that has one takes a single tile.
  bool isPersistent = blocks != 0 && schedule.getParts() == 1;
  // Where an SM has several places, blocks go to whichever is free, and an SM
  // that gets two blocks of one kernel doubles its time. Measured on Hopper,
  // they spread evenly if they come in pairs, fill the card and end together.
  // So blocks that are left over repeat the work of others.
  bool fills = blocks != 0 && schedule.getOccupancy() > 1;
  int64_t cluster = fills && size == 1 && blocks % 2 == 0 ? 2 : size;
  Int grid =
      counts[0] * counts[1] * size * (schedule.getBalanced() ? steps : 1);
  if (isPersistent)
    grid = fills ? Int::index(b, blocks) : grid.min(blocks);
  else if (fills)
    grid = grid.max(blocks).ceilDiv(cluster) * cluster;

  Value one = Int::index(b, 1);
  auto launch = gpu::LaunchOp::create(
      b, grid, one, one,
      Int::index(b, int64_t{schedule.getWarps()} * kWarpSize), one, one,
      nullptr, nullptr, ValueRange(), TypeRange(), TypeRange(),
      cluster > 1 ? Value(Int::index(b, cluster)) : nullptr,
      cluster > 1 ? one : nullptr, cluster > 1 ? one : nullptr);
  // Upstream's builder leaves out a cluster's arguments.
  while (launch.getBody().getNumArguments() <
         launch.getNumConfigRegionAttributes())
    launch.getBody().addArgument(b.getIndexType(), b.getLoc());
  launch->setAttr(QuantGPUDialect::kScheduleAttr, schedule);
  if (Attribute number = matmul->getAttr(QuantExtDialect::kLaunchAttr))
    launch->setAttr(QuantExtDialect::kLaunchAttr, number);
  launch->setAttr(QuantGPUDialect::kProblemAttr, describe(forall, matmul));

  b.setInsertionPointToStart(&launch.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b));
  Int rowTiles = counts[0].toI32(), columnTiles = counts[1].toI32();
  Int tiles = rowTiles * columnTiles;
  Int tile = getBlock(b) / size;
  if (int64_t workers = blocks / size; schedule.getBalanced()) {
    tile = dealSteps(b, tile, (grid / size).toI32(), tiles, steps);
  } else if (isPersistent) {
    Int rounds = (tiles.max(workers) + (workers - 1) - tile) / workers;
    auto loop = scf::ForOp::create(b, Int::i32(b, 0), rounds, Int::i32(b, 1));
    b.setInsertionPointToStart(loop.getBody());
    tile = tile + Int(b, loop.getInductionVar()) * workers;
  }
  if (fills)
    tile = tile % tiles.max(1);

  SmallVector<Int, 2> place =
      locateTile(tile, rowTiles, columnTiles, schedule.getBand());
  if (sharers > 1)
    place[1] =
        (place[1] * sharers + getBlock(b) % sharers).min(lastColumn.toI32());
  IRMapping mapping;
  for (auto [variable, index, step] :
       llvm::zip(forall.getInductionVars(), place, forall.getStaticStep()))
    mapping.map(variable, Value(index.toIndex() * step));
  for (Operation &op : forall.getBody()->without_terminator())
    b.clone(op, mapping);
  IRRewriter(b).eraseOp(forall);
  return success();
}

namespace {
struct MapTilesToBlocks
    : quant_opt::impl::MapTilesToBlocksPassBase<MapTilesToBlocks> {
  void runOnOperation() override {
    getOperation().walk([&](scf::ForallOp forall) {
      auto matmuls = forall.getBody()->getOps<FusedMatmulOp>();
      if (llvm::hasSingleElement(matmuls) &&
          failed(mapToBlocks(forall, *matmuls.begin())))
        signalPassFailure();
    });
  }
};
} // namespace
