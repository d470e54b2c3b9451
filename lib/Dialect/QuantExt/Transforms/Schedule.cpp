//===- Schedule.cpp - A schedule for each range of rows -------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "quant-opt/Support/Int.h"
#include "quant-opt/Target/Resources.h"
#include "quant-opt/Target/Schedules.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// Copies `matmul` once for each range:
///
///   scf.if %rows < 9 { matmul for 8 } else { scf.if ... }
static Value dispatch(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                      ArrayRef<RowRange> ranges) {
  if (ranges.size() == 1) {
    auto copy = cast<FusedMatmulOp>(b.clone(*matmul));
    copy.setScheduleAttr(ranges.front().schedule);
    return copy.getResult();
  }
  Int rows(b, b.createOrFold<tensor::DimOp>(matmul.getInput(), 0));
  auto branch = scf::IfOp::create(b, matmul->getResultTypes(),
                                  rows < ranges.front().maxRows + 1,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, dispatch(b, matmul, ranges.take_front()));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, dispatch(b, matmul, ranges.drop_front()));
  return branch.getResult(0);
}

static LogicalResult complete(FusedMatmulOp matmul, const TargetInfo &target) {
  ScheduleAttr given = matmul.getScheduleAttr();
  if (given.getFamily() == Family::Tile && !target.hasWarpgroupMma)
    return matmul.emitError("expected the stream family on ")
           << target.chip << ", which has no warpgroup instructions";
  if (!target.hasClusters && (given.getSplit() > 1 || given.getOccupancy() > 1))
    return matmul.emitError("expected a split and an occupancy of 1 on ")
           << target.chip << ", which has no clusters";
  unsigned available = splitRegisters(given, target).consumers;
  unsigned needed = estimateRegisters(given, matmul.getRecord());
  if (needed > available)
    return matmul.emitError("expected a schedule that fits in ")
           << available << " registers, got one that needs about " << needed;
  ScheduleAttr filled =
      fillStages(given, matmul.getRecord(), matmul.getDepth(), target);
  if (!filled)
    return matmul.emitError("expected a schedule whose sums, and two of whose "
                            "stages, fit in ")
           << target.getSharedBytesPerBlock(given.getOccupancy())
           << " bytes of shared memory, got " << given;
  matmul.setScheduleAttr(filled);
  return success();
}

static LogicalResult schedule(FusedMatmulOp matmul, const TargetInfo &target) {
  if (matmul.getSchedule())
    return complete(matmul, target);
  ShapedType input = matmul.getInput().getType();
  int64_t columns = matmul.getInit().getType().getDimSize(1);
  if (!matmul.getResult() || ShapedType::isDynamic(columns))
    return matmul.emitError("expected a schedule, or a result tensor with a "
                            "static number of columns");
  Problem problem = {input.getDimSize(0), matmul.getDepth(), columns,
                     matmul.getRecord(),
                     cast<FloatType>(input.getElementType())};
  SmallVector<RowRange> ranges = chooseSchedules(problem, target);

  // An init that others share would be allocated anew in each branch.
  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  if (ranges.size() > 1)
    matmul.getInitMutable().assign(bufferization::AllocTensorOp::create(
        b, matmul.getResult().getType(),
        tensor::createDynamicDimValues(b, b.getLoc(), matmul.getInit())));
  IRRewriter(b).replaceOp(matmul, dispatch(b, matmul, ranges));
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
    getOperation().walk([&](FusedMatmulOp matmul) {
      if (failed(schedule(matmul, *target)))
        signalPassFailure();
    });
  }
};
} // namespace
