//===- Faults.cpp - Errors in place of crashes on the CPU -----------------===//

#include "Faults.h"
#include "quant-opt/Runtime/Error.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SCCIterator.h"

#include <csetjmp>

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
    Value source = sources[i];
    Operation *op = source.getDefiningOp();
    if (op ? isa<memref::LoadOp>(op)
           : isa<linalg::LinalgOp>(source.getParentBlock()->getParentOp()))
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

struct GuardFaultsPass : PassWrapper<GuardFaultsPass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GuardFaultsPass)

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

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect>();
  }
};

/// Generated code has nothing to unwind, so a fault jumps straight out of it.
struct Call {
  std::jmp_buf start;
  DenseSet<void *> temporaries;
  /// Null if memory ran out.
  const char *failedAssertion = nullptr;
};

} // namespace

static Call &getCall() {
  thread_local Call call;
  return call;
}

[[noreturn]] static void leave() { std::longjmp(getCall().start, 1); }

static void *track(void *memory, size_t bytes) {
  if (memory)
    getCall().temporaries.insert(memory);
  else if (bytes != 0)
    leave();
  return memory;
}

std::unique_ptr<Pass> quant_opt::createGuardFaultsPass() {
  return std::make_unique<GuardFaultsPass>();
}

llvm::orc::SymbolMap
quant_opt::getFaultHandlers(llvm::orc::MangleAndInterner mangle) {
  return {{mangle("malloc"), exportToJit(+[](size_t bytes) {
             return track(std::malloc(bytes), bytes);
           })},
          {mangle("calloc"), exportToJit(+[](size_t count, size_t bytes) {
             return track(std::calloc(count, bytes), bytes);
           })},
          {mangle("free"), exportToJit(+[](void *memory) {
             getCall().temporaries.erase(memory);
             std::free(memory);
           })},
          {mangle("puts"), exportToJit(+[](const char *text) {
             getCall().failedAssertion = text;
           })},
          {mangle("abort"), exportToJit(&leave)}};
}

void quant_opt::callGuarded(void (*entry)(void **), void **arguments) {
  getCall().failedAssertion = nullptr;
  getCall().temporaries.clear();
  if (setjmp(getCall().start) == 0)
    return entry(arguments);
  llvm::for_each(getCall().temporaries, std::free);
  if (const char *message = getCall().failedAssertion)
    throw runtime::Error(QuantOptErrorArgument, message);
  throw std::bad_alloc();
}
