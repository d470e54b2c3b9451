//===- SpecializeWarps.cpp - Producers and consumers ----------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Target/Resources.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_SPECIALIZEWARPSPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

namespace {
/// A `stage`, and all that a producer must repeat to run it.
struct Copy {
  StageOp stage;
  SetVector<Operation *> needed;
};
} // namespace

/// Adds the ops in `launch` that compute `value`. Fails if any has effects, or
/// if the value is carried by a loop.
static LogicalResult addSlice(Value value, gpu::LaunchOp launch,
                              SetVector<Operation *> &slice) {
  Operation *owner = value.getParentBlock()->getParentOp();
  if (!launch->isAncestor(owner))
    return success();
  Operation *op = value.getDefiningOp();
  if (!op)
    return success(owner == launch || scf::getForInductionVarOwner(value));
  if (!isMemoryEffectFree(op) || op->getNumRegions() != 0)
    return failure();
  return success(!slice.insert(op) ||
                 llvm::all_of(op->getOperands(), [&](Value operand) {
                   return succeeded(addSlice(operand, launch, slice));
                 }));
}

static FailureOr<Copy> analyze(StageOp stage, gpu::LaunchOp launch) {
  Copy copy = {stage, {}};
  SmallVector<Value> values = stage->getOperands();
  for (Operation *op = stage->getParentOp(); op != launch;
       op = op->getParentOp()) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || !isOneInteger(loop.getStep()) ||
        !loop.getStep().getType().isInteger(32))
      return stage.emitOpError("expected only loops that count an i32 by one "
                               "around it, got ")
             << op->getName();

    values.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  }
  for (Value value : values)
    if (failed(addSlice(value, launch, copy.needed)))
      return stage.emitOpError("expected offsets and loop bounds that another "
                               "warp can compute");
  return copy;
}

/// How many times the builder's position has been reached before. Outer loops
/// carry the count, as the inner one need not always be as long.
static Value countSteps(ImplicitLocOpBuilder &b) {
  auto getOuter = [](Operation *op) {
    return dyn_cast<scf::ForOp>(op->getParentOp());
  };
  auto inner = dyn_cast<scf::ForOp>(b.getBlock()->getParentOp());
  if (!inner)
    return Int::i32(b, 0);
  SmallVector<scf::ForOp> outer;
  for (scf::ForOp loop = getOuter(inner); loop; loop = getOuter(loop))
    outer.push_back(loop);
  ImplicitLocOpBuilder around(b.getLoc(), outer.empty() ? inner : outer.back());
  IRRewriter rewriter(around);
  Value before = Int::i32(around, 0);
  for (scf::ForOp &loop : llvm::reverse(outer)) {
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(
        rewriter, before, /*replaceInitOperandUsesInLoop=*/false));
    before = loop.getRegionIterArgs().back();
  }
  around.setInsertionPoint(inner);
  Int offset = Int(around, before) - inner.getLowerBound();
  Value after = outer.empty() ? Value() : offset + inner.getUpperBound();
  for (scf::ForOp loop : outer) {
    loop.getYieldedValuesMutable()->back().set(after);
    after = loop.getResults().back();
  }
  return Int(b, inner.getInductionVar()) + Value(offset);
}

/// Repeats the part of `block` that leads to the copy, which becomes a put.
static void emitProducer(ImplicitLocOpBuilder &b, Block &block, Copy &copy,
                         Value ring, IRMapping &mapping) {
  auto lookup = [&](Value value) { return mapping.lookupOrDefault(value); };
  for (Operation &op : block) {
    if (copy.needed.contains(&op)) {
      b.clone(op, mapping);
    } else if (&op == copy.stage) {
      StageOp stage = copy.stage;
      auto put = RingPutOp::create(
          b, ring, Int::i32(b, 0), lookup(stage.getSource()),
          llvm::map_to_vector(stage.getOffsets(), lookup), stage.getZeroFill(),
          stage.getInvariant(), stage.getReadOnce());
      b.setInsertionPoint(put);
      put.getStepMutable().assign(countSteps(b));
      return;
    } else if (op.isAncestor(copy.stage)) {
      auto loop = cast<scf::ForOp>(op);
      auto own = scf::ForOp::create(b, lookup(loop.getLowerBound()),
                                    lookup(loop.getUpperBound()),
                                    lookup(loop.getStep()));
      mapping.map(loop.getInductionVar(), own.getInductionVar());
      b.setInsertionPointToStart(own.getBody());
      return emitProducer(b, *loop.getBody(), copy, ring, mapping);
    }
  }
}

/// Holds the tile from just before its first use until it has been read.
///
/// An arrival at a barrier can overtake the warp's own loads, and so can the
/// copy that it allows. A tile that lanes load is therefore released at the
/// start of the next step, when their values have all been used; a proxy fence
/// would do too, but costs 5% of the time.
static void emitConsumer(ImplicitLocOpBuilder &b, StageOp stage, Value ring,
                         Value step) {
  SmallVector<Operation *> users =
      llvm::map_to_vector(stage->getUsers(), [&](Operation *user) {
        return stage->getBlock()->findAncestorOpInBlock(*user);
      });
  if (users.empty())
    users.push_back(stage);
  llvm::sort(users, [](Operation *first, Operation *second) {
    return first->isBeforeInBlock(second);
  });
  b.setInsertionPoint(stage);

  bool isLoaded =
      !llvm::all_of(users, llvm::IsaPred<WarpgroupMmaOp, NarrowMmaOp>);
  if (isLoaded)
    RingReleaseOp::create(b, ring, Int(b, step) - 1, Int(b, step).differs(0),
                          /*after_mma=*/false);
  b.setInsertionPoint(users.front());
  Value tile = RingGetOp::create(b, ring, step);
  Operation *last = users.back();
  while (isa<NarrowMmaOp>(users.back()) && last->getNextNode() &&
         !(isa<MmaWaitOp>(last) && cast<MmaWaitOp>(last).getPending() == 0))
    last = last->getNextNode();
  b.setInsertionPointAfter(last);
  if (!isLoaded)
    RingReleaseOp::create(b, ring, step, /*condition=*/nullptr,
                          /*after_mma=*/false);
  IRRewriter(b).replaceOp(stage, tile);
}

static LogicalResult specialize(gpu::LaunchOp launch,
                                const TargetInfo &target) {
  SmallVector<Copy> copies;
  WalkResult analyzed = launch.walk([&](StageOp stage) {
    FailureOr<Copy> copy = analyze(stage, launch);
    if (failed(copy))
      return WalkResult::interrupt();
    copies.push_back(*copy);
    return WalkResult::advance();
  });
  if (analyzed.wasInterrupted() || copies.empty())
    return failure(analyzed.wasInterrupted());
  ext::ScheduleAttr schedule = getSchedule(launch);
  if (!schedule || copies.size() > kWarpgroupWarps ||
      !launch.getBody().hasOneBlock())
    return launch.emitOpError("expected a schedule, one block and at most ")
           << kWarpgroupWarps << " copies";

  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  RegisterSplit split = splitRegisters(schedule, target);
  DenseI32ArrayAttr registers;
  int64_t producers = std::ssize(copies);
  if (split.rebalanced) {
    registers = b.getDenseI32ArrayAttr({static_cast<int32_t>(split.consumers),
                                        static_cast<int32_t>(split.producers)});
    producers = kWarpgroupWarps;
  }
  launch.getBlockSizeXMutable().assign(
      Int::index(b, (schedule.getWarps() + producers) * kWarpSize));

  // Mailboxes stay above the roles, where all warps take part in making them.
  Block &body = launch.getBody().front();
  SmallVector<Operation *> work;
  for (Operation &op : body.without_terminator())
    if (!isa<MailboxCreateOp, ScratchOp>(op))
      work.push_back(&op);
  b.setInsertionPoint(body.getTerminator());
  SmallVector<Value> rings;
  for (Copy &copy : copies)
    rings.push_back(RingCreateOp::create(
        b, b.getType<RingType>(copy.stage.getStages(), copy.stage.getType()),
        schedule.getWarps(), copy.stage.getMulticast(), /*offset=*/nullptr,
        /*barriers=*/nullptr));
  auto roles =
      SpecializeOp::create(b, schedule.getWarps(), registers, copies.size());

  IRRewriter rewriter(b);
  Block *consumers = b.createBlock(&roles.getConsumers());
  for (Operation *op : work)
    rewriter.moveOpBefore(op, consumers, consumers->end());
  for (auto [copy, ring, region] :
       llvm::zip(copies, rings, roles.getProducers())) {
    IRMapping mapping;
    b.createBlock(&region);
    emitProducer(b, *consumers, copy, ring, mapping);
  }
  DenseMap<Block *, Value> steps;
  for (auto [copy, ring] : llvm::zip(copies, rings)) {
    Block *block = copy.stage->getBlock();
    b.setInsertionPointToStart(block);
    if (!steps.contains(block))
      steps[block] = countSteps(b);
    emitConsumer(b, copy.stage, ring, steps[block]);
  }
  return success();
}

namespace {
struct SpecializeWarps
    : kernel::impl::SpecializeWarpsPassBase<SpecializeWarps> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    getOperation().walk([&](gpu::LaunchOp launch) {
      if (failed(specialize(launch, *target)))
        signalPassFailure();
    });
  }
};
} // namespace
