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

/// The `name` hint of the op that gives `result`, or else `usual`, reduced to
/// divide `whole`.
static SmallVector<int64_t> getTile(Value result, StringRef name,
                                    SmallVector<int64_t> usual,
                                    ArrayRef<int64_t> whole) {
  Operation *op = result.getDefiningOp();
  if (auto given = op ? op->getAttrOfType<DenseI64ArrayAttr>(name) : nullptr;
      given && given.size() == std::ssize(usual))
    usual = llvm::to_vector(given.asArrayRef());
  for (auto [own, size] : llvm::zip(usual, whole))
    own = size <= 0 || own <= 0 ? 1 : std::gcd(own, size);
  return usual;
}

/// Each thread computes a tile of the one result by itself.
static void emitTiles(ImplicitLocOpBuilder &b, FusedGenericOp op) {
  Value result = op.getYielded().front(), buffer = op.getInits().front();
  auto type = cast<ShapedType>(result.getType());
  SmallVector<int64_t> ones(type.getRank(), 1), tile = ones,
                                                shape(type.getShape());
  if (!tile.empty())
    tile.back() =
        kRunBytes /
        static_cast<int64_t>(DataLayout().getTypeSize(type.getElementType()));
  tile = getTile(result, QuantExtDialect::kThreadTileAttr, tile, shape);
  Int tiles = Int::index(b, 1);
  for (auto [dim, size] : llvm::enumerate(tile)) {
    tiles = tiles *
            Value(Int(b, b.createOrFold<memref::DimOp>(buffer, dim)) / size);
    shape[dim] = countBlocks(shape[dim], size);
  }
  SmallVector<int64_t> lanes =
      getTile(result, QuantExtDialect::kWarpTileAttr, ones, shape);
  enterLaunch(b, op, tiles.ceilDiv(kBlockThreads), kBlockThreads);

  Evaluator evaluator(b, op);
  Indexer &indexer = evaluator.indexer;
  Point counts;
  for (auto [dim, size] : llvm::enumerate(tile))
    counts.push_back(indexer.divide(evaluator.memory.getSize(buffer, dim),
                                    size * lanes[dim]));
  counts.append(lanes.begin(), lanes.end());
  Int number = kernel::getBlock(b).toIndex() * kBlockThreads +
               Value(kernel::getThread(b).toIndex());
  Point digits = indexer.split(indexer.get(number.min(Value(tiles - 1)),
                                           getConstantIntValue(Value(tiles))),
                               counts);
  // This is no clamp, but tells what bounds the first digit.
  if (!counts.empty() && counts.front().terms.empty())
    digits.front() = indexer.min(digits.front(), counts.front().constant - 1);

  SmallVector<Point> points(llvm::product_of(tile));
  for (auto [i, at] : llvm::enumerate(points))
    for (auto [dim, offset] :
         llvm::enumerate(delinearize(i, computeStrides(tile))))
      at.push_back((digits[dim] * lanes[dim] + digits[tile.size() + dim]) *
                       tile[dim] +
                   offset);
  evaluator.memory.store(buffer, evaluator.readAll(result, points),
                         number < Value(tiles));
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
  teams.run(op, own[0], own[1], isReal);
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
