//===- MergeLaunches.cpp - Kernels side by side in one grid ---------------===//

#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"

namespace quant_opt {
#define GEN_PASS_DEF_MERGELAUNCHESPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;
using namespace quant_opt::kernel;

using gpu::LaunchOp;

static bool canFollow(LaunchOp first, LaunchOp second) {
  auto isSame = [](Value one, Value other) {
    return (!one && !other) ||
           (one && other && getConstantIntValue(one) &&
            getConstantIntValue(one) == getConstantIntValue(other));
  };
  return first->getAttr(QuantExtDialect::kLaunchAttr) ==
             second->getAttr(QuantExtDialect::kLaunchAttr) &&
         isSame(first.getBlockSizeX(), second.getBlockSizeX()) &&
         isSame(first.getClusterSizeX(), second.getClusterSizeX()) &&
         isSame(first.getDynamicSharedMemorySize(),
                second.getDynamicSharedMemorySize());
}

/// The launch before `launch`, if only allocations and sizes lie between.
static LaunchOp findPrevious(LaunchOp launch) {
  Operation *op = launch->getPrevNode();
  while (op && (isa<memref::AllocOp>(op) ||
                (!isa<LaunchOp>(op) && isMemoryEffectFree(op))))
    op = op->getPrevNode();
  return dyn_cast_if_present<LaunchOp>(op);
}

///   launch a { A }        launch a + b {
///   launch b { B }   =>     if block < a { A } else { B with block - a }
///                         }
static void merge(LaunchOp first, LaunchOp second) {
  ImplicitLocOpBuilder b(second.getLoc(), second);
  IRRewriter rewriter(b);
  Int start(b, first.getGridSizeX());
  Value blocks = start + second.getGridSizeX();
  second.walk([&](gpu::BlockIdOp block) {
    b.setInsertionPointAfter(block);
    Value own = Int(b, block) - Value(start);
    rewriter.replaceAllUsesExcept(block, own, own.getDefiningOp());
  });

  Block &body = second.getBody().front(), &other = first.getBody().front();
  b.setInsertionPointToStart(&body);
  auto branch = scf::IfOp::create(b, getBlock(b) < Value(start.toI32()),
                                  /*withElseRegion=*/true);
  branch.elseBlock()->getOperations().splice(
      branch.elseBlock()->begin(), body.getOperations(),
      std::next(branch->getIterator()), body.getTerminator()->getIterator());
  rewriter.eraseOp(other.getTerminator());
  rewriter.inlineBlockBefore(&other, branch.thenYield(), body.getArguments());

  second.getGridSizeXMutable().assign(blocks);
  auto mine =
      second->getAttrOfType<DenseI64ArrayAttr>(QuantGPUDialect::kProblemAttr);
  auto theirs =
      first->getAttrOfType<DenseI64ArrayAttr>(QuantGPUDialect::kProblemAttr);
  if (mine && theirs)
    second->setAttr(QuantGPUDialect::kProblemAttr,
                    b.getDenseI64ArrayAttr({mine[0], mine[1] + theirs[1],
                                            mine[2] + theirs[2], mine[3]}));
  rewriter.eraseOp(first);
}

namespace {

struct MergeLaunches : quant_opt::impl::MergeLaunchesPassBase<MergeLaunches> {
  void runOnOperation() override {
    SmallVector<LaunchOp> launches;
    getOperation().walk([&](LaunchOp launch) {
      if (launch->hasAttr(QuantExtDialect::kLaunchAttr))
        launches.push_back(launch);
    });
    for (LaunchOp launch : launches)
      if (LaunchOp previous = findPrevious(launch);
          previous && canFollow(previous, launch))
        merge(previous, launch);
    // Kernels that differ only in this number are the same.
    getOperation().walk([](LaunchOp launch) {
      launch->removeAttr(QuantExtDialect::kLaunchAttr);
    });
  }
};

} // namespace
