//===- PlaceDependencyWait.cpp - Overlap in the stream --------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/Resources.h"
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

/// Adds the launches that can come first from `op` on, in any branch. Fails if
/// the block can end without one.
static bool addFirstLaunches(Operation *op,
                             SmallVectorImpl<gpu::LaunchOp> &launches) {
  for (; op; op = op->getNextNode()) {
    if (auto launch = dyn_cast<gpu::LaunchOp>(op)) {
      launches.push_back(launch);
      return true;
    }
    if (isa<scf::IfOp>(op))
      return llvm::all_of(op->getRegions(), [&](Region &arm) {
        return !arm.empty() && addFirstLaunches(&arm.front().front(), launches);
      });
  }
  return false;
}

static bool takesPartOfAnSM(gpu::LaunchOp launch) {
  return getSchedule(launch) && getSchedule(launch).getOccupancy() > 1;
}

/// Gives a general `launch` all that the `matmul` after it leaves of each SM,
/// if it fits in that. No SM has room for two such blocks, so this also repairs
/// an uneven placement.
static bool fillCard(gpu::LaunchOp launch, gpu::LaunchOp matmul,
                     const TargetInfo &target) {
  ext::ScheduleAttr schedule = getSchedule(matmul);
  int64_t room = target.sharedBytes - 2 * target.reservedSharedBytes -
                 target.getSharedBytesPerBlock(schedule.getOccupancy());
  int64_t scratch = 0;
  Block &body = launch.getBody().front();
  for (ScratchOp op : body.getOps<ScratchOp>())
    scratch += getSlotBytes(op.getType().getNumElements(), /*swizzled=*/false);
  if (scratch > room || launch->hasAttr(ext::QuantExtDialect::kLaunchAttr))
    return false;
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  Int needed(b, launch.getGridSizeX());
  launch.getGridSizeXMutable().assign(needed.max(target.multiprocessors));
  launch.getDynamicSharedMemorySizeMutable().assign(Int::i32(b, room));

  // Spare blocks keep their place until the matmul has found its own.
  constexpr int64_t kNanoseconds = 500;
  b.setInsertionPointToStart(&body);
  auto branch = scf::IfOp::create(b, getBlock(b) < needed.toI32(),
                                  /*withElseRegion=*/true);
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
           std::next(branch->getIterator()), std::prev(body.end()))))
    op.moveBefore(isa<ScratchOp>(op) ? branch.getOperation()
                                     : branch.thenYield());
  b.setInsertionPoint(branch.elseYield());
  NVVM::NanosleepOp::create(b, Int::i32(b, kNanoseconds));
  return true;
}

/// Blocks that take half an SM go wherever there is room first. If they start
/// while SMs are unevenly free, some SMs get two and others none, and each
/// later kernel inherits the holes. So a kernel that such blocks may follow
/// starts them early only if it leaves each SM the same half.
static bool prepareForSuccessor(gpu::LaunchOp launch,
                                const TargetInfo &target) {
  if (ext::ScheduleAttr schedule = getSchedule(launch))
    return schedule.getOccupancy() > 1 ||
           schedule.getFamily() != ext::Family::Stream;
  SmallVector<gpu::LaunchOp> next;
  if (!addFirstLaunches(launch->getNextNode(), next))
    return false;
  if (next.size() == 1 && takesPartOfAnSM(next.front()))
    return fillCard(launch, next.front(), target);
  return llvm::none_of(next, [](gpu::LaunchOp other) {
    return takesPartOfAnSM(other) ||
           (!getSchedule(other) &&
            other->hasAttr(ext::QuantExtDialect::kLaunchAttr));
  });
}

static void place(gpu::LaunchOp launch, const TargetInfo &target) {
  Block &body = launch.getBody().front();
  if (launch
          .walk([](Operation *op) {
            return isa<AwaitPredecessorOp, NVVM::GriddepcontrolOp>(op)
                       ? WalkResult::interrupt()
                       : WalkResult::advance();
          })
          .wasInterrupted())
    return;
  bool startsEarly = prepareForSuccessor(launch, target);
  auto b = OpBuilder::atBlockBegin(&body);
  if (startsEarly)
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
    FailureOr<TargetInfo> target =
        lookupTarget(getOperation(), chip, multiprocessors);
    if (failed(target))
      return signalPassFailure();
    if (target->hasDependentLaunch)
      getOperation().walk(
          [&](gpu::LaunchOp launch) { place(launch, *target); });
  }
};
} // namespace
