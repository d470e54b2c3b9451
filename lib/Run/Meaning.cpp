//===- Meaning.cpp - What a function's arguments stand for ----------------===//

#include "quant-opt/Run/Meaning.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Run/HostTensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using quant_opt::runtime::ElementType;

namespace quant_opt::run {
namespace {

/// The standard deviation of a random code less a random zero point.
double getDeviation(unsigned bits) {
  return std::ldexp(0.41, static_cast<int>(bits));
}

Meaning getGain(double deviation, int64_t depth) {
  return {1 / (deviation * std::sqrt(std::max<int64_t>(depth, 1))), true};
}

std::optional<ElementType> getFloat8(Type type) {
  if (isa<Float8E4M3FNType>(type))
    return ElementType::F8E4M3FN;
  if (isa<Float8E8M0FNUType>(type))
    return ElementType::F8E8M0FNU;
  return std::nullopt;
}

/// Whether the result of `op` holds the bits of its first operand.
bool keepsBits(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.getNumDpsInputs() == 1 &&
           llvm::all_of(
               structured.getBlock()->without_terminator(),
               [](Operation &op) { return isa<arith::BitcastOp>(op); });
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ReshapeOp, tensor::ExtractSliceOp, arith::BitcastOp>(op);
}

/// The length of the sums in which `value` is a matmul's weight, or 0.
int64_t getDepth(Value value) {
  for (Operation *user : value.getUsers())
    if (auto matmul = dyn_cast<ext::MatmulOp>(user);
        matmul && matmul.getWeight() == value)
      return matmul.getWeight().getType().getDimSize(matmul.getTransposed());
  return 0;
}

class Finder {
public:
  explicit Finder(func::FuncOp function)
      : function(function), meanings(function.getNumArguments()) {}

  std::vector<Meaning> run() {
    // Scales that are computed, and plain weights, are small and positive too.
    int64_t longest = 1;
    function.walk([&](ext::MatmulOp op) {
      longest = std::max(longest, getDepth(op.getWeight()));
    });
    for (BlockArgument argument : function.getArguments())
      if (ext::isWeightArgument(argument))
        note(argument, getGain(getDeviation(4), longest));
    function.walk([&](ext::DequantizeOp op) { visit(op); });
    function.walk([&](ext::QuantizeOp op) {
      // Its block scales then lie well inside their range.
      note(op.getGlobal(),
           {.size = op.getFormat().getGlobal() == ext::Global::Divide
                        ? 64
                        : 1.0 / 64});
    });
    function.walk([&](ext::RotateGivensOp op) {
      note(op.getPairs(), {.permutes = op.getGroupAttr().getInt()});
      note(op.getAngles(), {});
      note(op.getScales(), {.size = 1});
    });
    return meanings;
  }

private:
  void note(Value value, const Meaning &meaning) {
    while (value && value.getDefiningOp() && keepsBits(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    if (auto argument = dyn_cast_if_present<BlockArgument>(value);
        argument && argument.getOwner() == &function.front())
      meanings[argument.getArgNumber()] = meaning;
  }

  void visit(ext::DequantizeOp op) {
    constexpr double kFp4Deviation = 2.9;
    ext::FormatAttr format = op.getFormat();
    std::optional<ElementType> codes = getFloat8(format.getCode());
    int64_t depth = getDepth(op.getResult());
    Meaning gain = getGain(codes ? 1
                           : isa<FloatType>(format.getCode())
                               ? kFp4Deviation
                               : getDeviation(format.getBits()),
                           depth);
    gain.isGain = depth != 0;
    Meaning scales = op.getGlobal() ? Meaning{.size = 1} : gain;
    scales.floats = getFloat8(format.getScale());
    if (format.getGlobal() == ext::Global::Divide)
      gain = {.size = 1 / gain.size};

    note(op.getCodes(), {.floats = codes});
    note(op.getScales(), scales);
    note(op.getGlobal(), gain);
    note(op.getZeros(),
         {.size = std::ldexp(0.5, static_cast<int>(format.getBits()))});
    if (!op.getGroups())
      return;
    unsigned axis = format.getGroupAxis();
    note(op.getGroups(),
         {.groupSize = format.getGroups() == ext::Groups::Even
                           ? format.getBlock()[axis]
                           : llvm::divideCeilSigned(
                                 op.getType().getDimSize(axis),
                                 op.getScales().getType().getDimSize(axis))});
  }

  func::FuncOp function;
  std::vector<Meaning> meanings;
};

} // namespace

std::vector<Meaning> findMeanings(const Program &program) {
  std::vector<Meaning> meanings;
  program.withFunction([&](func::FuncOp function) {
    meanings = Finder(function).run();
    return true;
  });
  return meanings;
}

std::vector<Meaning> guessMeanings(const runtime::Function &function) {
  // The width of the first activations stands for the length of every sum.
  const auto *first =
      llvm::find_if(ArrayRef(function.callArguments), [&](uint32_t index) {
        const runtime::TensorType &type = function.arguments[index];
        return getSemantics(type.element) && type.shape.size() >= 2;
      });
  int64_t depth = first == ArrayRef(function.callArguments).end()
                      ? 1
                      : function.arguments[*first].shape.back();
  std::vector<Meaning> meanings(function.arguments.size());
  for (uint32_t index : function.weightArguments)
    meanings[index] = getGain(getDeviation(4), depth);
  return meanings;
}

} // namespace quant_opt::run
