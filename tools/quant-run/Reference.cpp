//===- Reference.cpp - The same function in f64 ---------------------------===//

#include "Reference.h"
#include "quant-opt/Cpu/Cpu.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Run/Workload.h"

using namespace mlir;

namespace quant_opt::run {
namespace {

/// Such an op keeps its types, between casts.
bool dependsOnBits(Operation *op) {
  return isa<arith::ConstantOp, arith::BitcastOp, tensor::BitcastOp>(op);
}

/// Replaces the floats of a module of upstream ops by f64.
class Widener {
public:
  void run(ModuleOp module) {
    SmallVector<std::pair<Operation *, SmallVector<Type>>> kept;
    module.walk([&](Operation *op) {
      if (dependsOnBits(op))
        kept.emplace_back(op, op->getOperandTypes());
    });
    module.walk([&](Operation *op) { widenTypes(op); });

    IRRewriter rewriter(module.getContext());
    module.walk([&](Operation *op) {
      if (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
          op->getOperand(0).getType() == op->getResult(0).getType())
        rewriter.replaceOp(op, op->getOperand(0));
    });
    for (auto &[op, operandTypes] : kept)
      surroundWithCasts(rewriter, op, operandTypes);
  }

  double getTolerance() const { return tolerance; }

private:
  Type widen(Type type) {
    Type element = getElementTypeOrSelf(type);
    if (!isa<Float16Type, BFloat16Type, Float32Type>(element))
      return type;
    tolerance = std::max(tolerance, element.isBF16()  ? 8e-3
                                    : element.isF16() ? 1e-3
                                                      : 0);
    Type wide = Float64Type::get(type.getContext());
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped ? shaped.clone(wide) : wide;
  }

  void widenTypes(Operation *op) {
    auto widenAll = [&](TypeRange types) {
      return llvm::map_to_vector(types, [&](Type type) { return widen(type); });
    };
    if (auto function = dyn_cast<func::FuncOp>(op))
      function.setType(FunctionType::get(op->getContext(),
                                         widenAll(function.getArgumentTypes()),
                                         widenAll(function.getResultTypes())));
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value argument : block.getArguments())
          argument.setType(widen(argument.getType()));
    if (!dependsOnBits(op))
      for (Value result : op->getResults())
        result.setType(widen(result.getType()));
  }

  void surroundWithCasts(IRRewriter &rewriter, Operation *op,
                         TypeRange operandTypes) {
    rewriter.setInsertionPoint(op);
    for (auto [operand, type] : llvm::zip(op->getOpOperands(), operandTypes))
      if (operand.get().getType() != type)
        operand.set(arith::TruncFOp::create(rewriter, op->getLoc(), type,
                                            operand.get()));
    rewriter.setInsertionPointAfter(op);
    Value result = op->getResult(0);
    if (Type wide = widen(result.getType()); wide != result.getType()) {
      auto cast = arith::ExtFOp::create(rewriter, op->getLoc(), wide, result);
      result.replaceAllUsesExcept(cast, cast);
    }
  }

  double tolerance = 1e-5;
};

} // namespace

Reference evaluateReference(const Program &program,
                            std::span<const HostTensor> inputs) {
  Widener widener;
  FailureOr<std::unique_ptr<runtime::Executable>> executable;
  program.withFunction([&](func::FuncOp function) {
    auto module = function->getParentOfType<ModuleOp>();
    PassManager pm(module.getContext());
    buildToLinalgPipeline(pm);
    if (failed(pm.run(module)))
      return false;
    module.getContext()->loadDialect<arith::ArithDialect>();
    widener.run(module);
    executable = compileForCpu(function);
    return succeeded(executable);
  });

  std::vector<HostTensor> wide;
  for (const HostTensor &input : inputs)
    wide.push_back(getSemantics(input.type.element) &&
                           !isFloat8(input.type.element)
                       ? input.convert(runtime::ElementType::F64)
                       : input);
  return {Workload(**executable, nullptr, wide).evaluate(),
          widener.getTolerance()};
}

double getRelativeError(const HostTensor &actual, const HostTensor &expected) {
  if (!getSemantics(actual.type.element))
    return actual.bytes == expected.bytes ? 0 : INFINITY;
  double difference = 0, norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    double value = expected.get(i);
    difference += std::pow(actual.get(i) - value, 2);
    norm += std::pow(value, 2);
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

} // namespace quant_opt::run
