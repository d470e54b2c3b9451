//===- Teams.cpp - A team of threads for each row -------------------------===//

#include "Teams.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/TargetInfo.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;

/// The consumers of a matmul use barrier 1.
static constexpr unsigned kTeamBarrier = 2;
/// More runs than this make a loop.
static constexpr int64_t kMaxUnrolledRuns = 4;

static Attribute getSharedSpace(Builder &b) {
  return b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
}

Value quant_opt::getScratch(ImplicitLocOpBuilder &b, int64_t bytes) {
  auto launch = b.getBlock()->getParent()->getParentOfType<gpu::LaunchOp>();
  auto top = OpBuilder::atBlockBegin(&launch.getBody().front());
  return kernel::ScratchOp::create(top, b.getLoc(),
                                   MemRefType::get(bytes, b.getI8Type(),
                                                   MemRefLayoutAttrInterface(),
                                                   getSharedSpace(b)),
                                   /*offset=*/nullptr);
}

Value quant_opt::viewScratch(ImplicitLocOpBuilder &b, Value scratch,
                             int64_t offset, Type type) {
  int64_t bytes = cast<MemRefType>(scratch.getType()).getNumElements() - offset;
  auto view = MemRefType::get(bytes / DataLayout().getTypeSize(type), type,
                              MemRefLayoutAttrInterface(), getSharedSpace(b));
  return memref::ViewOp::create(b, view, scratch, Int::index(b, offset),
                                ValueRange());
}

Teams::Teams(Evaluator &evaluator, const RowPlan &plan, int64_t teams,
             int64_t threads)
    : evaluator(evaluator), indexer(evaluator.indexer), b(indexer.b),
      plan(plan), teams(teams) {
  Index thread = indexer.get(kernel::getThread(b).toIndex(), teams * threads);
  team = {threads, indexer.remainder(thread, threads)};
  number = indexer.divide(thread, threads);
}

Point Teams::locate(Value tensor, const Index &row, const Index &column) {
  Point sizes = evaluator.getSizes(tensor);
  if (sizes.empty())
    return {};
  Point at = indexer.split(column, ArrayRef(sizes).drop_front());
  at.insert(at.begin(), row);
  return at;
}

void Teams::synchronize() {
  kernel::BarrierOp::create(
      b, kTeamBarrier,
      team.threads > kWarpSize ? teams * team.threads / kWarpSize : 0);
}

/// Every thread gets the same bits: the two of a pair differ only in the order
/// of their operands.
Value Teams::combine(Operation *combiner, Value value) {
  Type type = value.getType();
  auto join = [&](Value first, Value second) {
    return clone(b, combiner, type, {first, second})->getResult(0);
  };
  for (int32_t distance = 1;
       distance < std::min<int64_t>(team.threads, kWarpSize); distance *= 2)
    value = join(value, gpu::ShuffleOp::create(b, value, distance, kWarpSize,
                                               gpu::ShuffleMode::XOR)
                            .getShuffleResult());
  if (team.threads <= kWarpSize)
    return value;

  Value partials =
      viewScratch(b, getScratch(b, teams * RowPlan::kTotalBytes), 0, type);
  Index first = number * (RowPlan::kTotalBytes / 4);
  evaluator.memory.store(
      partials, Result{{first + indexer.divide(team.thread, kWarpSize)}, value},
      indexer.isBelow(indexer.remainder(team.thread, kWarpSize), 1));
  synchronize();
  value = evaluator.memory.load(partials, first);
  for (int64_t warp = 1; warp < team.threads / kWarpSize; ++warp)
    value = join(value, evaluator.memory.load(partials, first + warp));
  return value;
}

void Teams::shareTotal(const Phase &phase, const Point &at) {
  auto op = phase.value.getDefiningOp<linalg::LinalgOp>();
  Type type = getElementTypeOrSelf(phase.value);
  SmallVector<Operation *> combiners;
  std::optional<TypedAttr> neutral;
  if (op->getNumResults() == 1 && (type.isF32() || type.isInteger(32)) &&
      matchReduction(op.getRegionOutputArgs(), 0, combiners) &&
      combiners.size() == 1)
    neutral = arith::getNeutralElement(combiners.front());

  // Without a known way to combine parts, each thread does it all.
  Value total;
  if (neutral && team.threads > 1) {
    Value own = evaluator
                    .reduce(cast<OpResult>(phase.value), at,
                            {arith::ConstantOp::create(b, *neutral)}, team)
                    .front();
    Value initial = evaluator.read(op.getDpsInits().front(), at);
    total = clone(b, combiners.front(), type,
                  {combine(combiners.front(), own), initial})
                ->getResult(0);
  } else {
    total = evaluator.read(phase.value, at);
  }
  evaluator.provide(phase.value, [total](ArrayRef<Index>) { return total; });
}

void Teams::shareStage(const Phase &phase, const Index &row,
                       const Index &segment) {
  Type type = getElementTypeOrSelf(phase.value);
  auto bytes = static_cast<int64_t>(DataLayout().getTypeSize(type));
  if (!slots)
    slots = getScratch(b, plan.slots * teams * plan.slotBytes);
  Value buffer =
      viewScratch(b, slots, *phase.slot * teams * plan.slotBytes, type);
  auto place = [this, bytes, phase,
                sizes = evaluator.getSizes(phase.value)](ArrayRef<Index> at) {
    Index column;
    for (size_t dim = 1; dim < at.size(); ++dim)
      column = column * sizes[dim].constant + at[dim];
    column = indexer.remainder(column, phase.width);
    return number * (plan.slotBytes / bytes) + column +
           indexer.divide(column, RowPlan::kBankBytes / bytes) *
               (RowPlan::kSkewBytes / bytes);
  };

  SmallVector<std::pair<SmallVector<Result>, Int>> runs;
  SmallVector<Value> none;
  evaluator.forEachRun(
      phase.width / phase.run, team, /*maxUnrolled=*/phase.width, none,
      [&](ArrayRef<Evaluator::Run> own, SmallVector<Value> &) {
        for (const Evaluator::Run &run : own) {
          SmallVector<Point> points;
          for (int64_t i = 0; i < phase.run; ++i)
            points.push_back(
                locate(phase.value, row,
                       segment * phase.width + run.number * phase.run + i));
          runs.emplace_back(evaluator.readAll(phase.value, points), run.isOwn);
        }
      });
  if (!usedSlots.insert(*phase.slot).second)
    synchronize();
  for (auto &[results, isOwn] : runs) {
    for (Result &result : results)
      result.at = {place(result.at)};
    evaluator.memory.store(buffer, results, isOwn);
  }
  synchronize();
  evaluator.provide(phase.value, [this, buffer, place](ArrayRef<Index> at) {
    return evaluator.memory.load(buffer, place(at));
  });
}

void Teams::share(const Phase &phase, const Index &row, const Index &segment) {
  if (phase.isTotal)
    shareTotal(phase, locate(phase.value, row, segment));
  else if (phase.slot)
    shareStage(phase, row, segment);
}

void Teams::deal(const Phase &phase, const Index &row, const Index &first,
                 int64_t count, int64_t end, int64_t run,
                 function_ref<void(ArrayRef<Result>, Int)> write) {
  SmallVector<Value> none;
  evaluator.forEachRun(
      count / run, team, team.threads == 1 ? count : kMaxUnrolledRuns, none,
      [&](ArrayRef<Evaluator::Run> own, SmallVector<Value> &) {
        SmallVector<Result> all;
        for (const Evaluator::Run &each : own) {
          Index start = indexer.divide(first, run) + each.number;
          Index clamped = indexer.min(start, end / run - 1);
          SmallVector<Point> points;
          for (int64_t i = 0; i < run; ++i)
            points.push_back(locate(phase.value, row, clamped * run + i));
          Int isInside = indexer.isBelow(start, end / run);
          for (auto [i, result] :
               llvm::enumerate(evaluator.readAll(phase.value, points))) {
            Value value = result.value;
            if (!matchPattern(Value(isInside), m_One()))
              value = isInside.select(
                  value,
                  arith::ConstantOp::create(b, b.getZeroAttr(value.getType())));
            all.push_back({locate(phase.value, row,
                                  start * run + static_cast<int64_t>(i)),
                           value});
          }
          // A thread that is alone has all neighbours.
          if (team.threads > 1 || &each == &own.back())
            write(std::exchange(all, {}), each.isOwn);
        }
      });
}

void Teams::run(ext::FusedGenericOp op, const Index &row, const Index &segment,
                Int isReal) {
  for (const Phase &phase : plan.phases) {
    share(phase, row, segment);
    for (auto [yielded, init] : llvm::zip(op.getYielded(), op.getInits()))
      if (yielded == phase.value)
        deal(phase, row, segment * phase.width, phase.width,
             plan.segments * phase.width, phase.run,
             [&](ArrayRef<Result> results, Int isOwn) {
               evaluator.memory.store(init, results, isOwn & Value(isReal));
             });
  }
  evaluator.memory.hoistLoads();
}
