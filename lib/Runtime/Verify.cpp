//===- Verify.cpp - What makes a module safe to launch --------------------===//

#include "quant-opt/Runtime/Verify.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Shapes.h"

#include <algorithm>

namespace quant_opt::runtime {
namespace {

template <typename... Parts>
void require(bool condition, const Parts &...parts) {
  if (!condition)
    throw Error(QuantOptErrorModule, "invalid module: ", parts...);
}

void verifyIndex(const char *what, size_t index, size_t count) {
  require(index < count, "expected ", what, " below ", count, ", got ", index);
}

void verifyElement(ElementType element) {
  verifyIndex("an element type", static_cast<size_t>(element),
              static_cast<size_t>(ElementType::F8E8M0FNU) + 1);
}

void verifyTypes(const std::vector<TensorType> &types,
                 int64_t least = kMaxRows * kRows) {
  for (const TensorType &type : types) {
    verifyElement(type.element);
    for (int64_t size : type.shape)
      require(size >= least, "expected a dimension of 0 or more, got ", size);
  }
}

void verifyPart(const Expr &expr, const Plan &) {
  size_t depth = 0;
  for (const Expr::Term &term : expr.terms) {
    verifyIndex("an operator", static_cast<size_t>(term.op),
                static_cast<size_t>(Expr::Op::Max) + 1);
    if (term.op == Expr::Op::Constant || term.op == Expr::Op::Rows) {
      verifyIndex("an expression depth", depth++, kMaxExprDepth);
      continue;
    }
    require(depth >= 2, "expected 2 operands in an expression, got ", depth);
    --depth;
  }
  require(depth == 1, "expected an expression with 1 value, got ", depth);
}

void verifyPart(const Buffer &buffer, const Plan &plan) {
  std::array counts = {plan.inputs.size(), plan.results.size(),
                       plan.temporaries.size(), plan.constants.size(),
                       size_t{1}};
  auto kind = static_cast<size_t>(buffer.kind);
  verifyIndex("a buffer kind", kind, counts.size());
  verifyIndex("a buffer index", buffer.index, counts[kind]);
}

void verifyPart(const TensorMap &map, const Plan &plan) {
  verifyPart(map.buffer, plan);
  verifyElement(map.element);
  size_t rank = map.sizes.size();
  require(rank >= 1 && rank <= kMaxTensorMapRank,
          "expected a tensor map of rank 1 to ", kMaxTensorMapRank, ", got ",
          rank);
  require(map.box.size() == rank && map.strides.size() == rank - 1,
          "expected a tensor map with ", rank, " box sizes and ", rank - 1,
          " strides, got ", map.box.size(), " and ", map.strides.size());
  for (const Expr &size : map.sizes)
    verifyPart(size, plan);
}

void verifyPlan(const Plan &plan, const std::vector<TensorType> &inputs,
                const Module &module) {
  verifyTypes(plan.inputs);
  verifyTypes(plan.results);
  verifyTypes(plan.temporaries);
  require(plan.inputs.size() == inputs.size(), "expected a plan with ",
          inputs.size(), " inputs, got ", plan.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    require(plan.inputs[i].shape == inputs[i].shape &&
                getByteSize(plan.inputs[i].element) ==
                    getByteSize(inputs[i].element),
            "expected a plan's input ", i, " to be ", getView(inputs[i]),
            ", got ", getView(plan.inputs[i]));

  for (const Launch &launch : plan.launches) {
    verifyIndex("a kernel index", launch.kernel, module.kernels.size());
    verifyPart(launch.blocks, plan);
    require(launch.threads > 0 && launch.cluster > 0,
            "expected a positive thread count and cluster size, got ",
            launch.threads, " and ", launch.cluster);
    size_t maps = 0;
    for (const Parameter &parameter : launch.parameters) {
      std::visit([&](const auto &part) { verifyPart(part, plan); }, parameter);
      maps += std::holds_alternative<TensorMap>(parameter) ? 1 : 0;
    }
    verifyIndex("a parameter count", launch.parameters.size(),
                kMaxParameters + 1);
    verifyIndex("a tensor map count", maps, kMaxTensorMaps + 1);
  }
}

std::vector<TensorType> selectArguments(const Function &function,
                                        const std::vector<uint32_t> &indices) {
  std::vector<TensorType> types;
  for (uint32_t index : indices) {
    verifyIndex("an argument index", index, function.arguments.size());
    types.push_back(function.arguments[index]);
  }
  return types;
}

void verifyFunction(const Function &function, const Module &module) {
  require(function.guard.empty() || function.guard.size() == 2,
          "expected a guard of 2 functions, got ", function.guard.size());
  for (const Function &part : function.guard)
    verifyFunction(part, module);
  verifyTypes(function.arguments, kRows);
  auto weights = selectArguments(function, function.weightArguments);
  auto inputs = selectArguments(function, function.callArguments);
  if (const std::optional<Plan> &prepare = function.prepare) {
    verifyPlan(*prepare, weights, module);
    require(std::ranges::none_of(prepare->results, isDynamic),
            "expected prepared weights of static shape");
    inputs.insert(inputs.end(), prepare->results.begin(),
                  prepare->results.end());
  }
  verifyPlan(function.run, inputs, module);
}

} // namespace

void verify(const Module &module) {
  for (const Function &function : module.functions)
    verifyFunction(function, module);
}

} // namespace quant_opt::runtime
