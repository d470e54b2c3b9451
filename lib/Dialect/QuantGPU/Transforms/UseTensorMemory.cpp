//===- UseTensorMemory.cpp - Sums out of the registers --------------------===//

#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/Resources.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_USETENSORMEMORYPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

///   %sums = for {                   if warp == 0 {
///     release previous; get           for { get; mma; release after_mma }
///     contract                =>    }
///   }                               %sums = load
static LogicalResult convert(ContractOp contract) {
  auto loop = dyn_cast<scf::ForOp>(contract->getParentOp());
  auto roles = contract->getParentOfType<SpecializeOp>();
  SmallVector<RingGetOp> gets = {
      contract.getInput().getDefiningOp<RingGetOp>(),
      contract.getRecords().getDefiningOp<RingGetOp>()};
  if (!roles || !loop || loop->getParentOp() != roles ||
      loop.getNumResults() != 1 ||
      !matchPattern(loop.getInits().front(), m_AnyZeroFloat()) ||
      llvm::is_contained(gets, nullptr) ||
      contract.getSums() != loop.getRegionIterArg(0) ||
      loop.getYieldedValues().front() != contract)
    return contract.emitOpError("expected tiles from rings, in the consumers' "
                                "only loop, with sums from 0");

  if (unsigned stages = gets.front().getRing().getType().getStages();
      stages > kMaxPanelStages)
    return contract.emitOpError("expected at most ")
           << kMaxPanelStages << " input stages, got " << stages;

  ImplicitLocOpBuilder b(contract.getLoc(), roles);
  IRRewriter rewriter(b);
  Value memory = TensorMemoryCreateOp::create(b, b.getType<TensorMemoryType>(),
                                              /*barriers=*/nullptr);
  for (auto release : llvm::to_vector(loop.getOps<RingReleaseOp>()))
    rewriter.eraseOp(release);
  b.setInsertionPoint(contract);
  TensorMemoryMmaOp::create(b, memory, contract.getInput(),
                            contract.getRecords(), gets.front().getStep(),
                            contract.getRecord());
  for (RingGetOp get : gets) {
    // An arrival that nothing awaits could come after the block has ended.
    Int isAwaited =
        Int(b, loop.getInductionVar()) + get.getRing().getType().getStages() <
        loop.getUpperBound();
    RingReleaseOp::create(b, get.getRing(), get.getStep(), isAwaited,
                          /*after_mma=*/true);
    get.getRing().getDefiningOp<RingCreateOp>().setWarps(1);
  }
  rewriter.replaceOp(contract, contract.getSums());

  b.setInsertionPointAfter(loop);
  emitIf(b, getWarp(b).equals(0), [&] {
    rewriter.moveOpBefore(loop, b.getBlock(), b.getInsertionPoint());
  });
  rewriter.replaceAllUsesWith(
      loop.getResult(0),
      TensorMemoryLoadOp::create(b, loop.getType(0), memory));
  return success();
}

namespace {

struct UseTensorMemory
    : kernel::impl::UseTensorMemoryPassBase<UseTensorMemory> {
  void runOnOperation() override {
    SmallVector<ContractOp> contracts;
    getOperation().walk([&](ContractOp op) { contracts.push_back(op); });
    for (ContractOp op : contracts)
      if (op.getSchedule().getFamily() == ext::Family::Panel &&
          failed(convert(op)))
        signalPassFailure();
  }
};

} // namespace
