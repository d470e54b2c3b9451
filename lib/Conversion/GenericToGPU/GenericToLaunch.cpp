//===- GenericToLaunch.cpp - The general path -----------------------------===//

#include "Teams.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/TargetInfo.h"

#include <numeric>

namespace quant_opt {
#define GEN_PASS_DEF_CONVERTGENERICTOLAUNCHPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static constexpr int64_t kBlockThreads = 256;
/// A block of small teams has no more of them than share this much memory.
static constexpr int64_t kMaxBlockScratch = 32 * 1024;
static constexpr int64_t kRunBytes = 16;
/// A thread takes tiles up to this many elements, so that memory is kept busy.
static constexpr int64_t kThreadElements = 16;

static void enterLaunch(ImplicitLocOpBuilder &b, FusedGenericOp op, Int blocks,
                        int64_t threads) {
  Value one = Int::index(b, 1);
  auto launch = gpu::LaunchOp::create(b, blocks, one, one,
                                      Int::index(b, threads), one, one);
  if (Attribute number = op->getAttr(QuantExtDialect::kLaunchAttr))
    launch->setAttr(QuantExtDialect::kLaunchAttr, number);
  b.setInsertionPointToStart(&launch.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b));
}

/// The shape of the results that a thread computes together. It divides the
/// whole.
static SmallVector<int64_t> getThreadTile(Value result) {
  auto type = cast<ShapedType>(result.getType());
  SmallVector<int64_t> tile(type.getRank(), 1);
  Operation *op = result.getDefiningOp();
  if (auto given = op ? op->getAttrOfType<DenseI64ArrayAttr>(
                            QuantExtDialect::kThreadTileAttr)
                      : nullptr;
      given && given.size() == type.getRank())
    tile = llvm::to_vector(given.asArrayRef());
  else if (!tile.empty())
    tile.back() =
        kRunBytes /
        static_cast<int64_t>(DataLayout().getTypeSize(type.getElementType()));
  for (auto [own, size] : llvm::zip(tile, type.getShape()))
    own = size <= 0 || own <= 0 ? 1 : std::gcd(own, size);
  return tile;
}

/// Each thread computes tiles of the one result by itself.
static void emitTiles(ImplicitLocOpBuilder &b, FusedGenericOp op) {
  Value result = op.getYielded().front(), buffer = op.getInits().front();
  SmallVector<int64_t> tile = getThreadTile(result);
  int64_t elements = llvm::product_of(tile);
  auto root = result.getDefiningOp<linalg::LinalgOp>();
  int64_t repeats = elements == 1 || (root && root.getNumReductionLoops() != 0)
                        ? 1
                        : std::clamp<int64_t>(kThreadElements / elements, 1, 4);
  Int tiles = Int::index(b, 1);
  for (auto [dim, size] : llvm::enumerate(tile))
    tiles = tiles *
            Value(Int(b, b.createOrFold<memref::DimOp>(buffer, dim)) / size);
  enterLaunch(b, op, tiles.ceilDiv(kBlockThreads * repeats), kBlockThreads);

  Evaluator evaluator(b, op);
  Indexer &indexer = evaluator.indexer;
  Point counts;
  for (auto [dim, size] : llvm::enumerate(tile))
    counts.push_back(
        indexer.divide(evaluator.memory.getSize(buffer, dim), size));
  Int first = kernel::getBlock(b).toIndex() * (kBlockThreads * repeats) +
              Value(kernel::getThread(b).toIndex());
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    Int number = first + repeat * kBlockThreads;
    Point corner = indexer.split(indexer.get(number.min(Value(tiles - 1)),
                                             getConstantIntValue(Value(tiles))),
                                 counts);
    // This is no clamp, but tells what bounds the first index.
    if (!counts.empty() && counts.front().terms.empty())
      corner.front() = indexer.min(corner.front(), counts.front().constant - 1);
    SmallVector<Point> points;
    for (int64_t i = 0; i < elements; ++i) {
      Point &at = points.emplace_back();
      for (auto [index, size, offset] :
           llvm::zip(corner, tile, delinearize(i, computeStrides(tile))))
        at.push_back(index * size + offset);
    }
    evaluator.memory.store(buffer, evaluator.readAll(result, points),
                           number < Value(tiles));
  }
  evaluator.memory.hoistLoads();
}

/// A team of threads takes each segment of each row.
static void emitTeams(ImplicitLocOpBuilder &b, FusedGenericOp op,
                      int64_t segments) {
  RowPlan plan = planRows(op, segments);
  int64_t perBlock =
      plan.threads > kWarpSize ? 1 : kBlockThreads / plan.threads;
  while (perBlock > 1 && perBlock * plan.threads > kWarpSize &&
         perBlock * plan.getScratchBytes() > kMaxBlockScratch)
    perBlock /= 2;
  Value buffer = op.getInits().front();
  Int all = Int::index(b, plan.segments);
  if (cast<MemRefType>(buffer.getType()).getRank() > 0)
    all = all * b.createOrFold<memref::DimOp>(buffer, 0);
  enterLaunch(b, op, all.ceilDiv(perBlock), perBlock * plan.threads);

  Evaluator evaluator(b, op);
  Indexer &indexer = evaluator.indexer;
  Teams teams(evaluator, plan, perBlock, plan.threads);
  Int number = kernel::getBlock(b).toIndex() * perBlock +
               Value(indexer.emit(teams.getNumber()));
  Int isReal =
      perBlock == 1 ? Int::constant(b, b.getI1Type(), 1) : number < Value(all);
  Point own = indexer.split(
      indexer.get(perBlock == 1 ? number : number.min(Value(all - 1))),
      {0, plan.segments});
  for (const Phase &phase : plan.phases) {
    teams.share(phase, own[0], own[1]);
    for (auto [yielded, init] : llvm::zip(op.getYielded(), op.getInits()))
      if (yielded == phase.value)
        teams.deal(phase, own[0], own[1] * phase.width, phase.width,
                   plan.segments * phase.width, phase.run,
                   [&](ArrayRef<Result> run, Int isOwn) {
                     evaluator.memory.store(init, run, isOwn & Value(isReal));
                   });
  }
  evaluator.memory.hoistLoads();
}

static void wrapCopy(memref::CopyOp copy) {
  ImplicitLocOpBuilder b(copy.getLoc(), copy);
  auto fused =
      FusedGenericOp::create(b, TypeRange(), ValueRange(copy.getSource()),
                             ValueRange(copy.getTarget()), IntegerAttr());
  Block *body = b.createBlock(
      &fused.getBodyRegion(), {},
      memref::getTensorTypeFromMemRefType(copy.getSource().getType()),
      b.getLoc());
  YieldOp::create(b, body->getArguments());
  IRRewriter(b).eraseOp(copy);
}

namespace {

struct ConvertGenericToLaunch
    : quant_opt::impl::ConvertGenericToLaunchPassBase<ConvertGenericToLaunch> {
  void runOnOperation() override {
    getOperation().walk(wrapCopy);
    getOperation().walk([&](FusedGenericOp op) {
      if (failed(checkEvaluable(op)))
        return signalPassFailure();
      ImplicitLocOpBuilder b(op.getLoc(), op);
      if (op.getSegments())
        emitTeams(b, op, op.getSegmentsAttr().getInt());
      else
        emitTiles(b, op);
      IRRewriter(b).eraseOp(op);
    });
  }
};

} // namespace
