//===- Schedule.cpp - Schedules for ranges of rows ------------------------===//

#include "Launch.h"
#include "Ranges.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Int.h"
#include "quant-opt/Target/Resources.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

namespace {

class Scheduler : Launch {
public:
  using Launch::Launch;

  LogicalResult schedule(const TargetInfo &target, StringRef problem);

private:
  bool canTake(const PlannedRange &range, const TargetInfo &target) const;
  SmallVector<Value> dispatch(ImplicitLocOpBuilder &b,
                              ArrayRef<PlannedRange> ranges,
                              IRMapping mapping) const;
};

} // namespace

/// Each op of a launch gets memory of its own. Bufferization could otherwise
/// reuse what another of them still reads.
static void giveOwnMemory(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &init :
       cast<DestinationStyleOpInterface>(op).getDpsInitsMutable())
    init.set(bufferization::AllocTensorOp::create(
        b, cast<RankedTensorType>(init.get().getType()),
        getDynamicSizes(b, init.get())));
}

/// Copies the matmuls once for each range. A front that is a range's prologue
/// is copied with them, and then once more for all later ranges:
///
///   scf.if %rows < 9 { front; matmul for 8 } else { front; scf.if ... }
SmallVector<Value> Scheduler::dispatch(ImplicitLocOpBuilder &b,
                                       ArrayRef<PlannedRange> ranges,
                                       IRMapping mapping) const {
  if (ranges.size() == 1 ||
      llvm::none_of(ranges, [](const PlannedRange &range) {
        return range.shapesFronts();
      }))
    for (Operation *front : fronts)
      if (!mapping.contains(front->getResult(0)))
        giveOwnMemory(b.clone(*front, mapping));

  SmallVector<Value> results;
  if (ranges.size() == 1) {
    for (auto [matmul, schedule] :
         llvm::zip(matmuls, ranges.front().schedules)) {
      auto copy = cast<FusedMatmulOp>(b.clone(*FusedMatmulOp(matmul), mapping));
      copy.setScheduleAttr(schedule);
      if (ranges.front().decodesOnce)
        copy->setAttr(kDecodeOnceAttr, b.getUnitAttr());
      results.push_back(copy.getResult());
    }
    return back ? SmallVector<Value>(
                      b.clone(*FusedGenericOp(back), mapping)->getResults())
                : results;
  }
  for (Operation *op : getLast())
    llvm::append_range(results,
                       cast<DestinationStyleOpInterface>(op).getDpsInits());
  Int rows(b, b.createOrFold<tensor::DimOp>(
                  FusedMatmulOp(matmuls.front()).getInit(), 0));
  auto branch = scf::IfOp::create(b, ValueRange(results).getTypes(),
                                  rows < ranges.front().maxRows + 1,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, dispatch(b, ranges.take_front(), mapping));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, dispatch(b, ranges.drop_front(), mapping));
  return branch.getResults();
}

/// A schedule that `matmul` is `given`, checked and complete. Only a fault of
/// its own schedule is an error.
static ScheduleAttr complete(FusedMatmulOp matmul, ScheduleAttr given,
                             const Problem &problem, const TargetInfo &target) {
  auto refuse = [&](const auto &...parts) {
    if (matmul.getSchedule())
      (matmul.emitError("expected ") << ... << parts);
    return ScheduleAttr();
  };
  if (given.getFamily() == Family::Tile && !target.hasWarpgroupMma)
    return refuse("the stream family on ", target.chip,
                  ", which has no warpgroup instructions");
  if ((given.getFamily() == Family::Panel) != matmul.hasPanels())
    return refuse("the panel family for panels, and only for them");
  if (given.isNarrow() != matmul.isNarrow())
    return refuse("the tile family with sum scaling for an input that the "
                  "8-bit tensor cores take, and only for one");
  if (!target.hasClusters && (given.getSplit() > 1 || given.getOccupancy() > 1))
    return refuse("a split and an occupancy of 1 on ", target.chip,
                  ", which has no clusters");
  if (!suits(given, problem))
    return refuse("a prologue or an epilogue only with an op that suits it, "
                  "and a diagonal's tiles within its blocks");
  unsigned available = splitRegisters(given, target).consumers;
  unsigned needed = estimateRegisters(given, problem.record);
  if (needed > available)
    return refuse("a schedule that fits in ", available,
                  " registers, got one that needs about ", needed);
  if (ScheduleAttr filled = fillStages(given, problem, target))
    return filled;
  return refuse("a schedule whose sums, and two of whose stages, fit in ",
                target.getSharedBytesPerBlock(given.getOccupancy()),
                " bytes of shared memory, got ", given);
}

/// Whether a tuned plan still applies.
bool Scheduler::canTake(const PlannedRange &range,
                        const TargetInfo &target) const {
  return llvm::equal(
      matmuls, range.schedules,
      [&](FusedMatmulOp matmul, ScheduleAttr schedule) {
        std::optional<Problem> problem = describe(matmul);
        if (range.decodesOnce)
          problem = getDecoded(*problem);
        if (!problem || llvm::is_contained(problem->avoided, schedule))
          return false;
        problem->rows = range.maxRows;
        return complete(matmul, schedule, *problem, target) == schedule;
      });
}

LogicalResult Scheduler::schedule(const TargetInfo &target, StringRef problem) {
  FusedMatmulOp first = matmuls.front();
  for (FusedMatmulOp matmul : matmuls)
    if (!matmul.getResult() || matmul.getInit().getType().isDynamicDim(1))
      return matmul.emitError("expected a complete schedule, or a result "
                              "tensor with a static number of columns");
  auto problems = llvm::map_to_vector(
      matmuls, [&](FusedMatmulOp matmul) { return describe(matmul); });
  SmallVector<PlannedRange> ranges;
  if (!first.getSchedule())
    ranges = chooseRanges(
        first->getParentOfType<ModuleOp>(), problem, problems, target,
        [&](const PlannedRange &range) { return canTake(range, target); });
  else if (ScheduleAttr given = complete(first, first.getScheduleAttr(),
                                         problems.front(), target))
    ranges.push_back({{0, {given}}});
  else
    return failure();
  if (!first.getSchedule() && !fronts.empty() &&
      !ranges.front().hasPrologue() && ranges.size() > 1)
    emitRemark(fronts.front()->getLoc(),
               "this op is not a matmul's prologue: it is too much for each "
               "block to repeat");

  if (llvm::none_of(ranges, [](const PlannedRange &range) {
        return range.schedules.front().getEpilogue();
      }))
    back = nullptr;
  for (Operation *user : first->getUsers())
    if (auto behind = dyn_cast<FusedGenericOp>(user);
        behind && !back && behind.getNumResults() > 1)
      emitRemark(user->getLoc(),
                 "this op is not fused into a matmul's epilogue: no fast tile "
                 "holds whole blocks of it");

  SmallVector<Operation *> last = getLast();
  ImplicitLocOpBuilder b(first.getLoc(), last.back());
  Attribute number = first->getAttr(QuantExtDialect::kLaunchAttr);
  if (fronts.size() > 1)
    for (Operation *front : fronts)
      front->setAttr(QuantExtDialect::kLaunchAttr, b.getArrayAttr(number));
  for (FusedMatmulOp matmul : matmuls)
    giveOwnMemory(matmul);
  if (back)
    giveOwnMemory(back);
  IRRewriter rewriter(b);
  SmallVector<Value> results = dispatch(b, ranges, {});
  for (auto [i, op] : llvm::enumerate(last))
    rewriter.replaceOp(op, ArrayRef(results).slice(i, op->getNumResults()));
  if (back)
    rewriter.eraseOp(first);
  for (Operation *front : fronts)
    rewriter.eraseOp(front);
  return success();
}

namespace {

struct Schedule : ext::impl::SchedulePassBase<Schedule> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<TargetInfo> target =
        lookupTarget(getOperation(), chip, multiprocessors);
    if (failed(target))
      return signalPassFailure();
    // A launch can take over the next one's front, so all are named first.
    auto launches = findLaunches(getOperation());
    auto problems =
        llvm::map_to_vector(launches, [](ArrayRef<FusedMatmulOp> matmuls) {
          return formatProblem(Launch(matmuls).describeOpen());
        });
    for (auto [matmuls, problem] : llvm::zip(launches, problems))
      if (failed(Scheduler(matmuls).schedule(*target, problem)))
        signalPassFailure();
  }
};

} // namespace
