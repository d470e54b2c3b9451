//===- GuardFaults.cpp - Checks before what could fault -------------------===//

#include "quant-opt/Cpu/Passes.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SCCIterator.h"

namespace quant_opt::cpu {
#define GEN_PASS_DEF_GUARDFAULTSPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;
using arith::CmpIPredicate;

static void require(ImplicitLocOpBuilder &b, Value condition,
                    StringRef message) {
  std::string text;
  if (auto place = b.getLoc()->findInstanceOf<FileLineColLoc>())
    llvm::raw_string_ostream(text)
        << place.getFilename().getValue() << ':' << place.getLine() << ':'
        << place.getColumn() << ": ";
  cf::AssertOp::create(b, condition, text + message.str());
}

static void guardDivision(Operation *op, bool isSigned) {
  Type type = op->getResult(0).getType();
  APInt known;
  if (!type.isIntOrIndex() ||
      (matchPattern(op->getOperand(1), m_ConstantInt(&known)) &&
       known.isStrictlyPositive()))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  unsigned bits = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                 : type.getIntOrFloatBitWidth();
  auto differs = [&](unsigned operand, const APInt &value) {
    return arith::CmpIOp::create(
        b, CmpIPredicate::ne, op->getOperand(operand),
        arith::ConstantOp::create(b, b.getIntegerAttr(type, value)));
  };
  require(b, differs(1, APInt::getZero(bits)), "integer division by zero");
  if (isSigned)
    require(b,
            arith::OrIOp::create(b, differs(0, APInt::getSignedMinValue(bits)),
                                 differs(1, APInt::getAllOnes(bits))),
            "integer division overflows");
}

/// Whether `index` follows from a tensor's elements, and not only from loops.
static bool dependsOnData(Value index) {
  SetVector<Value> sources;
  sources.insert(index);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (isa_and_present<memref::LoadOp>(op))
      return true;
    if (op)
      sources.insert_range(op->getOperands());
  }
  return false;
}

static void guardLoad(memref::LoadOp load) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  for (auto [dim, index] : llvm::enumerate(load.getIndices()))
    if (dependsOnData(index))
      require(b,
              arith::CmpIOp::create(
                  b, CmpIPredicate::ult, index,
                  b.createOrFold<memref::DimOp>(load.getMemRef(), dim)),
              "index out of bounds");
}

namespace {

struct GuardFaults : quant_opt::cpu::impl::GuardFaultsPassBase<GuardFaults> {
  void runOnOperation() override {
    const CallGraph calls(getOperation());
    for (auto group = llvm::scc_begin(&calls); !group.isAtEnd(); ++group) {
      if (group.hasCycle()) {
        group->front()->getCallableRegion()->getParentOp()->emitError(
            "expected a function that does not call itself");
        return signalPassFailure();
      }
    }
    getOperation()->walk([](Operation *op) {
      if (isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
              arith::FloorDivSIOp>(op))
        guardDivision(op, /*isSigned=*/true);
      else if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
        guardDivision(op, /*isSigned=*/false);
      else if (auto load = dyn_cast<memref::LoadOp>(op))
        guardLoad(load);
    });
  }
};

} // namespace
