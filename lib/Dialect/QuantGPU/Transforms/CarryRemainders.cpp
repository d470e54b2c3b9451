//===- CarryRemainders.cpp - Counters that wrap ---------------------------===//

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"
#include "quant-opt/Support/Emit.h"
#include "llvm/ADT/MapVector.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_CARRYREMAINDERSPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// Whether `value` goes up by one in each iteration of `loop`.
static bool counts(Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar())
    return isOneInteger(loop.getStep());
  Operation *op = value.getDefiningOp();
  auto isOffset = [&](unsigned counter) {
    return loop.isDefinedOutsideOfLoop(op->getOperand(1 - counter)) &&
           counts(op->getOperand(counter), loop);
  };
  return isa_and_present<arith::AddIOp, arith::SubIOp>(op) &&
         (isOffset(0) || (isa<arith::AddIOp>(op) && isOffset(1)));
}

/// What such a `value` is in the first iteration.
static Value getFirst(OpBuilder &b, Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar())
    return loop.getLowerBound();
  if (loop.isDefinedOutsideOfLoop(value))
    return value;
  IRMapping mapping;
  for (Value operand : value.getDefiningOp()->getOperands())
    mapping.map(operand, getFirst(b, operand, loop));
  return b.clone(*value.getDefiningOp(), mapping)->getResult(0);
}

///   for i {               for i (q = first / 3, r = first % 3) {
///     use i / 3, i % 3      use q, r
///   }               =>      yield r == 2 ? (q + 1, 0) : (q, r + 1)
///                         }
static void carry(scf::ForOp loop) {
  llvm::MapVector<std::pair<Value, int64_t>, SmallVector<Operation *>>
      divisions;
  loop.walk([&](Operation *op) {
    if (!isa<arith::DivUIOp, arith::RemUIOp>(op))
      return;
    int64_t divisor = getConstantIntValue(op->getOperand(1)).value_or(1);
    if (divisor > 0 && !llvm::isPowerOf2_64(divisor) &&
        counts(op->getOperand(0), loop))
      divisions[{op->getOperand(0), divisor}].push_back(op);
  });
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  IRRewriter rewriter(b);
  for (auto &[operands, ops] : divisions) {
    int64_t divisor = operands.second;
    b.setInsertionPoint(loop);
    Int first(b, getFirst(b, ops.front()->getOperand(0), loop));
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
        rewriter, {first / divisor, first % divisor},
        /*replaceInitOperandUsesInLoop=*/false,
        [&](OpBuilder &builder, Location loc, ArrayRef<BlockArgument> carried) {
          ImplicitLocOpBuilder end(loc, builder);
          Int next = Int(end, carried[1]) + 1, wraps = next.equals(divisor);
          return SmallVector<Value>{Int(end, carried[0]) +
                                        wraps.to(carried[0].getType()),
                                    wraps.select(next & 0, next)};
        }));
    for (Operation *op : ops)
      rewriter.replaceOp(
          op, loop.getRegionIterArgs().take_back(2)[isa<arith::RemUIOp>(op)]);
  }
}

namespace {
struct CarryRemainders
    : kernel::impl::CarryRemaindersPassBase<CarryRemainders> {
  void runOnOperation() override {
    getOperation().walk([](gpu::LaunchOp launch) {
      if (getSchedule(launch))
        launch.walk(carry);
    });
  }
};
} // namespace
