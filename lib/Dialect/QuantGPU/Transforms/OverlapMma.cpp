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
  auto releaseHeld = [&](Value held) {
    RingReleaseOp::create(b, ring, held, Int(b, held).differs(none),
                          /*after_mma=*/false);
  };
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, none, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>{release.getStep()};
      }));
  rewriter.eraseOp(release);

  for (WarpgroupMmaOp batch : batches) {
    rewriter.modifyOpInPlace(batch, [&] { batch.setAsync(true); });
    b.setInsertionPointAfter(batch);
    MmaWaitOp::create(b, TypeRange(), 1, ValueRange());
    if (batch == batches.front())
      releaseHeld(loop.getRegionIterArgs().back());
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
  releaseHeld(loop.getResults().back());
}

namespace {
struct OverlapMma : kernel::impl::OverlapMmaPassBase<OverlapMma> {
  void runOnOperation() override { getOperation().walk(overlap); }
};
} // namespace
