//===- ExpandMath.cpp - Math without libdevice ----------------------------===//

#include "ExpandMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "quant-opt/Support/Real.h"

#include <numbers>

using namespace mlir;
using namespace quant_opt;

/// The math ops that PTX has instructions for.
static bool isNative(Operation *op) {
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::FloorOp, math::FmaOp, math::RoundEvenOp, math::RoundOp,
             math::RsqrtOp, math::SqrtOp, math::TruncOp>(op);
}

static Real callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Value x) {
  return {
      b, LLVM::CallIntrinsicOp::create(b, x.getType(), b.getStringAttr(name), x)
             .getResult(0)};
}

static Real approximateExp(ImplicitLocOpBuilder &b, Real x) {
  return callIntrinsic(b, "llvm.nvvm.ex2.approx.ftz.f32",
                       x * std::numbers::log2e);
}

static Real approximateInverse(ImplicitLocOpBuilder &b, Real x) {
  return callIntrinsic(b, "llvm.nvvm.rcp.approx.ftz.f", x);
}

/// Abramowitz and Stegun's 7.1.26, whose error is at most 1.5e-7.
static Real approximateErf(ImplicitLocOpBuilder &b, Real x) {
  Real t = approximateInverse(b, x.abs().fma(0.3275911, 1.0));
  Real sum = Real::constant(b, 1.061405429);
  for (double coefficient :
       {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
    sum = sum.fma(t, coefficient);
  return (-sum * t)
      .fma(approximateExp(b, -x * x), 1.0)
      .apply<math::CopySignOp>(Value(x));
}

/// Where an op allows it, the special function unit is several times as fast as
/// upstream's polynomials.
static void approximate(arith::ArithFastMathInterface op) {
  bool inverts =
      isa<arith::DivFOp>(op) && matchPattern(op->getOperand(0), m_OneFloat());
  if (!(inverts || isa<math::ExpOp, math::ErfOp>(op)) ||
      !op->getResult(0).getType().isF32() ||
      !arith::bitEnumContainsAll(op.getFastMathFlagsAttr().getValue(),
                                 arith::FastMathFlags::afn))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto *compute = inverts                ? approximateInverse
                  : isa<math::ExpOp>(op) ? approximateExp
                                         : approximateErf;
  IRRewriter(b).replaceOp(op, Value(compute(b, {b, op->getOperands().back()})));
}

LogicalResult quant_opt::expandMath(gpu::GPUModuleOp module) {
  module.walk(approximate);
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<math::MathDialect>(op->getDialect()) && !isNative(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(module.getContext());
  auto isApproximated = [](StringRef name) {
    return name != math::RsqrtOp::getOperationName();
  };
  populateMathF32ExpansionPatterns(patterns, isApproximated);
  populateMathPolynomialApproximationPatterns(patterns, isApproximated);
  math::populateExpansionPatterns(patterns,
                                  {"exp2", "powf", "fpowi", "sinh", "cosh"});
  if (failed(applyPatternsGreedily(module, std::move(patterns))))
    return failure();
  return failure(
      module
          .walk([](Operation *op) -> WalkResult {
            if (isa_and_present<math::MathDialect>(op->getDialect()) &&
                !isNative(op))
              return op->emitOpError("has no GPU lowering for ")
                     << op->getOperandTypes();
            return WalkResult::advance();
          })
          .wasInterrupted());
}
