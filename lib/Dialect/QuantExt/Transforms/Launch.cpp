//===- Launch.cpp - Matmuls that run as one kernel ------------------------===//

#include "Launch.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "quant-opt/Target/RowPlan.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static FusedGenericOp findBack(FusedMatmulOp matmul) {
  auto back = matmul->hasOneUse()
                  ? dyn_cast<FusedGenericOp>(*matmul->user_begin())
                  : nullptr;
  if (!back || !back.getSegments() || back->getBlock() != matmul->getBlock() ||
      back.isDpsInit(&*matmul->use_begin()) ||
      back.getInits().front().getDefiningOp<tensor::ExtractSliceOp>())
    return nullptr;
  // A team must do without shared memory, and read only its own segment.
  RowPlan plan = planRows(back, back.getSegmentsAttr().getInt());
  BlockArgument sums =
      back.getBody()->getArgument(matmul->use_begin()->getOperandNumber());
  return plan.threads <= kWarpSize && plan.slots == 0 &&
                 llvm::all_of(sums.getUses(),
                              [&](OpOperand &use) {
                                return getSegments(use) != 0 &&
                                       getSegments(use) % plan.segments == 0;
                              })
             ? back
             : nullptr;
}

/// Whether the launch before `op` has taken it.
static bool isEpilogue(FusedGenericOp op) {
  return llvm::any_of(op.getInputs(), [](Value input) {
    auto matmul = input.getDefiningOp<FusedMatmulOp>();
    return matmul && matmul.getSchedule() &&
           matmul.getScheduleAttr().getEpilogue();
  });
}

Launch::Launch(ArrayRef<FusedMatmulOp> matmuls) : matmuls(matmuls) {
  if (matmuls.size() == 1)
    back = findBack(matmuls.front());
  for (FusedMatmulOp matmul : matmuls) {
    auto front = matmul.getInput().getDefiningOp<FusedGenericOp>();
    if (front && front->getBlock() == matmul->getBlock() &&
        front.getNumResults() == 1 && !isEpilogue(front) &&
        !matmul.getDiagonal() && !matmul.hasPanels() && !matmul.isNarrow() &&
        llvm::all_of(front->getUses(), [&](OpOperand &use) {
          return use.getOperandNumber() == 0 &&
                 llvm::is_contained(matmuls, use.getOwner());
        }))
      fronts.insert(front);
  }
}

Problem Launch::describe(FusedMatmulOp matmul) const {
  ShapedType result = matmul.getInit().getType();
  Problem problem = {
      result.getDimSize(0), matmul.getDepth(),
      result.getDimSize(1) * matmul.getSums(), matmul.getRecord(),
      matmul.hasPanels() ? Type()
                         : matmul.getInput().getType().getElementType()};
  problem.hasInputScales = matmul.hasGroupScales();
  if (auto rows =
          matmul->getParentOfType<func::FuncOp>()
              ->getAttrOfType<DenseI64ArrayAttr>(QuantExtDialect::kRowsAttr);
      rows && rows.size() == 2)
    problem.rowBounds = {rows[0], rows[1]};
  problem.isDiagonal = matmul.getDiagonal();
  if (auto avoided =
          matmul->getParentOfType<ModuleOp>()->getAttrOfType<ArrayAttr>(
              QuantExtDialect::kAvoidAttr))
    for (Attribute entry : avoided)
      if (auto schedule = dyn_cast<ScheduleAttr>(entry))
        problem.avoided.push_back(schedule);
  if (auto front = matmul.getInput().getDefiningOp<FusedGenericOp>();
      fronts.contains(front)) {
    RowPlan plan = planRows(front, /*segments=*/1);
    // Without segments, a row may need other rows of what the front computes.
    if (front.getSegments() || plan.slots == 0)
      problem.front = {plan.instructions, plan.getScratchBytes()};
  }
  if (FusedGenericOp behind = back)
    problem.backColumns =
        problem.columns /
        planRows(behind, behind.getSegmentsAttr().getInt()).segments;
  return problem;
}

SmallVector<Problem> Launch::describeOpen() const {
  if (llvm::any_of(matmuls, [](FusedMatmulOp matmul) {
        return matmul.getSchedule() || !matmul.getResult() ||
               matmul.getInit().getType().isDynamicDim(1);
      }))
    return {};
  return llvm::map_to_vector(
      matmuls, [&](FusedMatmulOp matmul) { return describe(matmul); });
}

SmallVector<Operation *> Launch::getLast() const {
  return back ? SmallVector<Operation *>{FusedGenericOp(back)}
              : llvm::to_vector_of<Operation *>(matmuls);
}

SmallVector<SmallVector<FusedMatmulOp>>
ext::findLaunches(func::FuncOp function) {
  SmallVector<SmallVector<FusedMatmulOp>> launches;
  function.walk([&](FusedMatmulOp matmul) {
    // Below this level, every matmul has been here before.
    if (matmul.getSchedule() &&
        (!matmul.getResult() ||
         matmul.getInit().getDefiningOp<bufferization::AllocTensorOp>() ||
         isa<scf::ForallOp>(matmul->getParentOp())) &&
        matmul.getScheduleAttr().getWeightStages() != 0)
      return;
    Attribute number = matmul->getAttr(QuantExtDialect::kLaunchAttr);
    auto previous = dyn_cast_if_present<FusedMatmulOp>(matmul->getPrevNode());
    if (!number || !previous ||
        previous->getAttr(QuantExtDialect::kLaunchAttr) != number ||
        matmul.getSchedule() || previous.getSchedule())
      launches.emplace_back();
    launches.back().push_back(matmul);
  });
  return launches;
}
