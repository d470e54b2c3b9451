//===- PlaceDependencyWait.cpp - Overlap in the stream --------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_PLACEDEPENDENCYWAITPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// Whether anything in `root` touches memory that another kernel may write or
/// still read.
static bool dependsOnPredecessor(Operation &root) {
  return root
      .walk([](Operation *op) {
        auto put = dyn_cast<RingPutOp>(op);
        bool depends =
            !(put && put.getInvariant()) && !isMemoryEffectFree(op) &&
            llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>);
        return depends ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static void placeWait(Block &role, bool always, Location loc) {
  auto first = llvm::find_if(role, dependsOnPredecessor);
  if (first == role.end() && !always)
    return;
  OpBuilder b(&role, first == role.end() ? role.begin() : first);
  AwaitPredecessorOp::create(b, loc);
}

/// Whether the kernel after `launch` is known to be of the general path.
static bool precedesGeneral(gpu::LaunchOp launch) {
  for (Operation *op = launch->getNextNode(); op && op->getNumRegions() <= 1;
       op = op->getNextNode())
    if (auto next = dyn_cast<gpu::LaunchOp>(op))
      return !getSchedule(next) &&
             !next->hasAttr(ext::QuantExtDialect::kLaunchAttr);
  return false;
}

/// Blocks that take half an SM go wherever there is room first. If they start
/// while SMs are unevenly free, some SMs get two and others none, and each
/// later kernel inherits the holes. So a kernel that such blocks may follow
/// starts them early only if it leaves each SM the same half.
static bool mayStartSuccessor(gpu::LaunchOp launch) {
  if (ext::ScheduleAttr schedule = getSchedule(launch))
    return schedule.getOccupancy() > 1 ||
           schedule.getFamily() != ext::Family::Stream;
  return precedesGeneral(launch);
}

static void place(gpu::LaunchOp launch) {
  Block &body = launch.getBody().front();
  if (launch
          .walk([](Operation *op) {
            return isa<AwaitPredecessorOp, NVVM::GriddepcontrolOp>(op)
                       ? WalkResult::interrupt()
                       : WalkResult::advance();
          })
          .wasInterrupted())
    return;
  auto b = OpBuilder::atBlockBegin(&body);
  if (mayStartSuccessor(launch))
    StartSuccessorOp::create(b, launch.getLoc());

  // Roles wait for themselves only if nothing beside them needs to.
  auto roles = body.getOps<SpecializeOp>();
  if (!llvm::hasSingleElement(roles) || llvm::any_of(body, [](Operation &op) {
        return !isa<SpecializeOp>(op) && dependsOnPredecessor(op);
      })) {
    AwaitPredecessorOp::create(b, launch.getLoc());
    return;
  }
  SpecializeOp specialize = *roles.begin();
  placeWait(specialize.getConsumers().front(), /*always=*/true,
            launch.getLoc());
  for (Region &producer : specialize.getProducers())
    placeWait(producer.front(), /*always=*/false, launch.getLoc());
}

namespace {
struct PlaceDependencyWait
    : kernel::impl::PlaceDependencyWaitPassBase<PlaceDependencyWait> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    if (target->hasDependentLaunch)
      getOperation().walk(place);
  }
};
} // namespace
