//===- OverlapMma.cpp - Asynchronous batches ------------------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Support/Emit.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_OVERLAPMMAPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// Whether `sums` only passes between batches and iterations of `loop`. Taking
/// vectors apart and together reads no register.
static bool staysInFlight(Value sums, scf::ForOp loop, DenseSet<Value> &seen) {
  if (!seen.insert(sums).second)
    return true;
  return llvm::all_of(sums.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user->getParentOp() != loop)
      return false;
    if (isa<scf::YieldOp>(user))
      return staysInFlight(loop.getRegionIterArg(use.getOperandNumber()), loop,
                           seen);
    return isa<WarpgroupMmaOp, vector::BroadcastOp, vector::ExtractOp,
               vector::InsertOp>(user) &&
           staysInFlight(user->getResult(0), loop, seen);
  });
}

/// The release, in the same iteration, of the one tile that `batches` read.
static RingReleaseOp findRelease(ArrayRef<WarpgroupMmaOp> batches) {
  WarpgroupMmaOp last = batches.back();
  auto get = last.getTile().getDefiningOp<RingGetOp>();
  if (!get || get.getRing().getType().getStages() < 2 ||
      llvm::any_of(batches, [&](WarpgroupMmaOp batch) {
        return batch.getTile() != get.getTile();
      }))
    return nullptr;
  for (auto release : last->getBlock()->getOps<RingReleaseOp>())
    if (!release.getCondition() && release.getRing() == get.getRing() &&
        release.getStep() == get.getStep())
      return release;
  return nullptr;
}

///   for {                for (held = none) {
///     mma; mma     =>      mma async; wait 1; release held
///     release              mma async; wait 1; held = step
///   }                    }
///                        wait 0; release held
static void overlap(scf::ForOp loop) {
  auto batches = llvm::to_vector(loop.getBody()->getOps<WarpgroupMmaOp>());
  DenseSet<Value> inFlight;
  if (batches.empty() || !llvm::all_of(batches, [&](WarpgroupMmaOp batch) {
        return !batch.getAsync() && staysInFlight(batch, loop, inFlight);
      }))
    return;
  RingReleaseOp release = findRelease(batches);
  if (!release || !loop.isDefinedOutsideOfLoop(release.getRing()))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  IRRewriter rewriter(b);
  Value ring = release.getRing();
  Value none = Int::i32(b, -1);
  auto releaseHeld = [&](Value held, Value step) {
    RingReleaseOp::create(b, ring, step, Int(b, held).differs(none),
                          /*after_mma=*/false);
  };
  Value step = release.getStep();
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, none, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>{step};
      }));
  rewriter.eraseOp(release);

  for (WarpgroupMmaOp batch : batches) {
    rewriter.modifyOpInPlace(batch, [&] { batch.setAsync(true); });
    b.setInsertionPointAfter(batch);
    MmaWaitOp::create(b, TypeRange(), 1, ValueRange());
    if (batch == batches.front())
      releaseHeld(loop.getRegionIterArgs().back(),
                  Int(b, loop.getYieldedValues().back()) - 1);
  }

  b.setInsertionPointAfter(loop);
  SmallVector<Value> sums;
  for (auto [yielded, result] :
       llvm::zip(loop.getYieldedValues(), loop.getResults()))
    if (inFlight.contains(yielded))
      sums.push_back(result);
  auto wait = MmaWaitOp::create(b, ValueRange(sums).getTypes(), 0, sums);
  for (auto [before, after] : llvm::zip(sums, wait.getResults()))
    rewriter.replaceAllUsesExcept(before, after, wait);
  releaseHeld(loop.getResults().back(), loop.getResults().back());
}

/// Moves the wait that ends each iteration, and all that it feeds, down to the
/// next iteration's first batch. The first iteration adds products of 0.
///
///   for {                  for (carried = 0) {
///     decode; mma    =>      decode; finish(carried); mma
///     finish               }
///   }                      finish(carried)
static void deferFinish(scf::ForOp loop) {
  Block *body = loop.getBody();
  auto batches = body->getOps<NarrowMmaOp>();
  // The input's scales would have to outlive their step.
  if (batches.empty() || !body->getOps<LoadScalesOp>().empty() ||
      loop.getNumResults() != 1 ||
      !matchPattern(loop.getInits().front(), m_AnyZeroFloat()))
    return;
  auto waits = llvm::to_vector(body->getOps<MmaWaitOp>());
  if (waits.empty() || waits.back().getPending() != 0)
    return;
  SmallVector<Operation *> finish;
  SetVector<Value> carried;
  RingReleaseOp release;
  for (Operation *op = waits.back(); op != body->getTerminator();
       op = op->getNextNode()) {
    if (isa<RingReleaseOp>(op) && !release) {
      release = cast<RingReleaseOp>(op);
      continue;
    }
    if (op != waits.back() && !isMemoryEffectFree(op))
      return;
    finish.push_back(op);
    for (Value operand : op->getOperands())
      if (!loop.isDefinedOutsideOfLoop(operand) &&
          !llvm::is_contained(finish, operand.getDefiningOp()))
        carried.insert(operand);
  }
  Operation *first = *batches.begin();
  BlockArgument sums = loop.getRegionIterArg(0);
  if (!release || release.getCondition() ||
      release.getRing().getType().getStages() < 2 ||
      llvm::any_of(sums.getUsers(), [&](Operation *user) {
        return !first->isBeforeInBlock(body->findAncestorOpInBlock(*user));
      }))
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  IRRewriter rewriter(b);
  Value ring = release.getRing(), step = release.getStep(),
        total = loop.getYieldedValues().front();
  SmallVector<Value> inits =
      llvm::map_to_vector(carried, [&](Value value) -> Value {
        return arith::ConstantOp::create(b, b.getZeroAttr(value.getType()));
      });
  Value none = Int::i32(b, -1);
  inits.push_back(none);
  auto next = scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(),
                                 loop.getStep(), inits);
  auto emitFinish = [&](ValueRange values, Value released) {
    IRMapping mapping;
    mapping.map(carried, values);
    for (Operation *op : finish) {
      b.clone(*op, mapping);
      if (op == finish.front())
        RingReleaseOp::create(b, ring, released,
                              Int(b, values.back()).differs(none),
                              /*after_mma=*/false);
    }
    return mapping.lookup(total);
  };
  b.setInsertionPointAfter(next);
  rewriter.replaceAllUsesWith(
      loop.getResult(0),
      emitFinish(next.getResults(), next.getResults().back()));
  // Above the wait for the input, ptxas would also move it above the decoding.
  b.setInsertionPoint(first);
  Value before = emitFinish(next.getRegionIterArgs(), Int(b, step) - 1);
  SmallVector<Value> yielded(carried.begin(), carried.end());
  yielded.push_back(step);
  body->getTerminator()->setOperands(yielded);
  rewriter.eraseOp(release);
  for (Operation *op : llvm::reverse(finish))
    rewriter.eraseOp(op);
  rewriter.mergeBlocks(body, next.getBody(), {next.getInductionVar(), before});
  rewriter.eraseOp(loop);
}

namespace {
struct OverlapMma : kernel::impl::OverlapMmaPassBase<OverlapMma> {
  void runOnOperation() override {
    getOperation().walk(overlap);
    getOperation().walk(deferFinish);
  }
};
} // namespace
