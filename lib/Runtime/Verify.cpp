//===- Verify.cpp - What makes a module safe to launch --------------------===//

#include "quant-opt/Runtime/Verify.h"
#include "quant-opt/Runtime/Cubin.h"
#include "quant-opt/Runtime/Driver.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Shapes.h"
#include "quant-opt/Runtime/Steps.h"

#include <algorithm>

namespace quant_opt::runtime {
namespace {

/// Of each list in a module.
constexpr int64_t kMaxEntries = 1 << 20;
constexpr int64_t kMaxArguments = 1 << 16;
constexpr int64_t kMaxTensorBytes = int64_t{1} << 60;

/// For each kernel, what `inspect` found.
using Signatures = std::vector<std::map<size_t, size_t>>;

template <typename... Parts>
void require(bool condition, const Parts &...parts) {
  if (!condition)
    throw Error(QuantOptErrorModule, "invalid module: ", parts...);
}

void verifyIndex(const char *what, size_t index, size_t count) {
  require(index < count, "expected ", what, " below ", count, ", got ", index);
}

void verifyRange(const char *what, int64_t value, int64_t least, int64_t most) {
  require(least <= value && value <= most, "expected ", least, " to ", most,
          " ", what, ", got ", value);
}

void verifyElement(ElementType element) {
  verifyIndex("an element type", static_cast<size_t>(element),
              static_cast<size_t>(ElementType::F8E8M0FNU) + 1);
}

void verifyTypes(const std::vector<TensorType> &types,
                 int64_t least = kMaxRows * kRows) {
  verifyRange("tensors", std::ssize(types), 0, kMaxEntries);
  for (const TensorType &type : types) {
    verifyElement(type.element);
    verifyRange("dimensions", std::ssize(type.shape), 0, kMaxRank);
    int64_t room = kMaxTensorBytes / getByteSize(type.element);
    for (int64_t size : type.shape) {
      require(size >= least, "expected a dimension of 0 or more, got ", size);
      room /= std::max<int64_t>(size, 1);
    }
    require(room > 0, "expected at most 2^60 bytes, got ", getView(type));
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
  std::array counts = {
      plan.inputs.size(),    plan.results.size(), plan.temporaries.size(),
      plan.constants.size(), size_t{1},           size_t{kMaxEntries}};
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
  for (uint32_t size : map.box)
    verifyRange("elements along a box", size, 1, 256);
  for (int64_t stride : map.strides)
    verifyRange("bytes in a stride", stride, 1, int64_t{1} << 40);
}

void verifyLaunch(const Launch &launch, const Plan &plan,
                  const Signatures &signatures) {
  verifyIndex("a kernel index", launch.kernel, signatures.size());
  verifyPart(launch.blocks, plan);
  verifyRange("threads", launch.threads, 1, 1024);
  verifyRange("blocks in a cluster", launch.cluster, 1, 16);
  verifyRange("bytes of shared memory", launch.sharedBytes, 0, 1 << 20);
  auto isMap = [](const Parameter &parameter) {
    return std::holds_alternative<TensorMap>(parameter);
  };
  const std::vector<Parameter> &parameters = launch.parameters;
  verifyRange("parameters", std::ssize(parameters), 0, kMaxParameters);
  verifyRange("tensor maps", std::ranges::count_if(parameters, isMap), 0,
              kMaxTensorMaps);
  for (const Parameter &parameter : parameters)
    std::visit([&](const auto &part) { verifyPart(part, plan); }, parameter);
  for (auto [position, bytes] : signatures[launch.kernel])
    require(position < parameters.size() &&
                bytes <= (isMap(parameters[position]) ? sizeof(cuda::EncodedMap)
                                                      : sizeof(uint64_t)),
            "expected a launch to pass ", bytes, " bytes as parameter ",
            position, " of kernel ", launch.kernel);
}

void verifySteps(const Plan &plan) {
  verifyRange("steps", std::ssize(plan.steps), 0, kMaxEntries);
  int64_t launches = 0;
  for (const Step &step : plan.steps) {
    verifyRange("launches up to a step's end", int64_t{step.first} + step.count,
                0, std::ssize(plan.launches));
    verifyRange("launches in all steps", launches += step.count, 0,
                kMaxEntries);
    for (const Buffer &operand : step.operands) {
      verifyIndex("an operand's kind", static_cast<size_t>(operand.kind),
                  static_cast<size_t>(Buffer::Kind::Trace));
      verifyPart(operand, plan);
    }
  }
  forEachLaunch(plan, [](const Launch &launch, Operands operands) {
    for (const Parameter &parameter : launch.parameters)
      if (const Buffer *buffer = getBuffer(parameter);
          buffer && buffer->kind == Buffer::Kind::Operand)
        verifyIndex("an operand index", buffer->index, operands.size());
  });
}

void verifyPlan(const Plan &plan, const std::vector<TensorType> &inputs,
                const Signatures &signatures) {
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

  verifyRange("constants", std::ssize(plan.constants), 0, kMaxEntries);
  verifyRange("launches", std::ssize(plan.launches), 0, kMaxEntries);
  for (const Launch &launch : plan.launches)
    verifyLaunch(launch, plan, signatures);
  verifySteps(plan);
}

std::vector<TensorType> selectArguments(const Function &function,
                                        const std::vector<uint32_t> &indices) {
  verifyRange("arguments", std::ssize(indices), 0, kMaxArguments);
  std::vector<TensorType> types;
  for (uint32_t index : indices) {
    verifyIndex("an argument index", index, function.arguments.size());
    types.push_back(function.arguments[index]);
  }
  return types;
}

bool areAlike(const std::vector<TensorType> &first,
              const std::vector<TensorType> &second) {
  return std::ranges::equal(first, second, [](const auto &a, const auto &b) {
    return a.element == b.element && a.shape == b.shape;
  });
}

/// The check runs as the module is loaded, and the host reads all its results.
void verifyGuard(const Function &function) {
  constexpr size_t kMaxVerdictBytes = size_t{1} << 28;
  const Function &check = function.guard.front(),
                 &fallback = function.guard.back();
  size_t bytes = 0;
  for (const TensorType &type : check.run.results)
    require((bytes += getByteSize(type, 1)) <= kMaxVerdictBytes,
            "expected a check with at most ", kMaxVerdictBytes,
            " bytes of results");
  require(areAlike(fallback.arguments, function.arguments) &&
              areAlike(fallback.run.results, function.run.results),
          "expected a fallback with the arguments and results of @",
          function.name);
}

void verifyFunction(const Function &function, const Signatures &signatures) {
  verifyRange("arguments", std::ssize(function.arguments), 0, kMaxArguments);
  verifyTypes(function.arguments, kRows);
  auto weights = selectArguments(function, function.weightArguments);
  auto inputs = selectArguments(function, function.callArguments);
  if (const std::optional<Plan> &prepare = function.prepare) {
    verifyPlan(*prepare, weights, signatures);
    require(std::ranges::none_of(prepare->results, isDynamic),
            "expected prepared weights of static shape");
    inputs.insert(inputs.end(), prepare->results.begin(),
                  prepare->results.end());
  }
  verifyPlan(function.run, inputs, signatures);

  if (function.guard.empty())
    return;
  require(function.guard.size() == 2, "expected a guard of 2 functions, got ",
          function.guard.size());
  for (const Function &part : function.guard) {
    require(part.guard.empty(), "expected no guard within a guard");
    verifyFunction(part, signatures);
  }
  verifyGuard(function);
}

} // namespace

void verify(const Module &module) {
  verifyRange("kernels", std::ssize(module.kernels), 0, kMaxEntries);
  verifyRange("functions", std::ssize(module.functions), 0, kMaxEntries);
  Signatures signatures;
  for (const Kernel &kernel : module.kernels) {
    auto signature = inspect(kernel);
    require(signature.has_value(), "expected a whole cubin for the kernel ",
            kernel.name);
    signatures.push_back(std::move(*signature));
  }
  for (const Function &function : module.functions)
    verifyFunction(function, signatures);
}

} // namespace quant_opt::runtime
