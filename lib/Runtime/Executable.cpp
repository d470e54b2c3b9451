//===- Executable.cpp - The checks before any launch ----------------------===//

#include "quant-opt/Runtime/Executable.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Shapes.h"

#include <algorithm>

namespace quant_opt::runtime {
namespace {

bool isLeftOut(const QuantOptTensor &tensor) {
  return !tensor.data && tensor.type.rank == 0;
}

void checkCount(const char *role, QuantOptTensors tensors, size_t expected) {
  size_t count = tensors.items ? tensors.count : 0;
  if (count != expected)
    throw Error(QuantOptErrorArgument, "expected ", expected, " ", role,
                expected == 1 ? "" : "s", ", got ", count);
}

/// The first dynamic dimension sets `rows`, and all later ones must agree.
void checkTensor(const char *role, size_t index, const QuantOptTensor &tensor,
                 const TensorType &expected, std::optional<int64_t> &rows) {
  auto error = [&](const auto &...parts) {
    return Error(QuantOptErrorArgument, role, " ", index, ": expected ",
                 parts...);
  };
  const QuantOptType &type = tensor.type;
  if (isLeftOut(tensor) || (type.rank != 0 && !type.shape))
    throw error(getView(expected), ", got nothing");
  std::span shape(type.shape, type.rank);
  // MLIR's i8 has no sign.
  bool areBytes =
      expected.element == ElementType::I8 && type.element == QuantOptU8;
  if ((type.element != getView(expected).element && !areBytes) ||
      !std::ranges::equal(
          expected.shape, shape, [&](int64_t want, int64_t got) {
            return want == kRows ||
                   quantOptResolveSize(want, rows.value_or(1)) == got;
          }))
    throw error(getView(expected), ", got ", type);

  for (size_t i = 0; i < shape.size(); ++i) {
    if (expected.shape[i] != kRows)
      continue;
    if (shape[i] < 0 || shape[i] > kMaxRows)
      throw error("0 to ", kMaxRows, " rows, got ", shape[i]);
    if (rows.value_or(shape[i]) != shape[i])
      throw error(rows.value_or(0), " rows like the dimensions before it, got ",
                  shape[i]);
    rows = shape[i];
  }

  if (getByteSize(expected, rows.value_or(1)) == 0)
    return;
  if (!tensor.data ||
      reinterpret_cast<uintptr_t>(tensor.data) % QUANT_OPT_TENSOR_ALIGNMENT !=
          0)
    throw error("memory aligned to ", QUANT_OPT_TENSOR_ALIGNMENT,
                " bytes, got address ", tensor.data);
}

void checkTensors(const char *role, QuantOptTensors tensors,
                  std::span<const TensorType> types,
                  std::optional<int64_t> rows) {
  checkCount(role, tensors, types.size());
  for (size_t i = 0; i < types.size(); ++i)
    checkTensor(role, i, tensors.items[i], types[i], rows);
}

/// Returns the row count. Only what is not `needed` may be left out.
int64_t checkArguments(QuantOptTensors arguments,
                       std::span<const TensorType> types,
                       std::span<const uint32_t> needed) {
  checkCount("argument", arguments, types.size());
  std::optional<int64_t> rows;
  size_t firstMissing = types.size();
  for (size_t i : needed)
    if (isLeftOut(arguments.items[i]))
      firstMissing = std::min(firstMissing, i);
  for (size_t i = 0; i < types.size(); ++i)
    if (!isLeftOut(arguments.items[i]) || i == firstMissing)
      checkTensor("argument", i, arguments.items[i], types[i], rows);
  return rows.value_or(1);
}

} // namespace

std::span<const TensorType> Executable::getOutputs(QuantOptStage stage) const {
  if (stage == QuantOptRun)
    return function.run.results;
  if (function.prepare)
    return function.prepare->results;
  return {};
}

std::span<const uint32_t>
Executable::getReadArguments(QuantOptStage stage) const {
  if (stage == QuantOptRun)
    return function.callArguments;
  if (function.prepare)
    return function.weightArguments;
  return {};
}

int64_t Executable::countRows(QuantOptStage stage,
                              QuantOptTensors arguments) const {
  return checkArguments(arguments, function.arguments, getReadArguments(stage));
}

void Executable::checkGiven(QuantOptTensors arguments) const {
  checkArguments(arguments, function.arguments, {});
}

void Executable::launch(QuantOptStage stage, const QuantOptCall &call,
                        Trace *trace) const {
  int64_t rows = countRows(stage, call.arguments);
  checkTensors("prepared weight", call.prepared, getOutputs(QuantOptPrepare),
               rows);
  if (stage == QuantOptRun)
    checkTensors("result", call.results, getOutputs(stage), rows);

  if (size_t needed = getWorkspaceBytes(stage, rows); needed != 0) {
    size_t given = call.workspace ? call.workspaceBytes : 0;
    if (given < needed)
      throw Error(QuantOptErrorArgument, "expected a workspace of ", needed,
                  " bytes, got ", given);
    if (reinterpret_cast<uintptr_t>(call.workspace) %
            QUANT_OPT_WORKSPACE_ALIGNMENT !=
        0)
      throw Error(QuantOptErrorArgument, "expected a workspace aligned to ",
                  QUANT_OPT_WORKSPACE_ALIGNMENT, " bytes, got address ",
                  call.workspace);
  }

  if (std::ranges::any_of(getOutputs(stage), [&](const TensorType &type) {
        return getByteSize(type, rows) != 0;
      }))
    launchChecked(stage, call, rows, trace);
}

size_t selectFunction(std::span<const std::string> names,
                      std::string_view name) {
  if (name.empty() && names.size() == 1)
    return 0;
  if (auto found = std::ranges::find(names, name); found != names.end())
    return found - names.begin();
  if (names.empty())
    throw Error(QuantOptErrorCompile, "expected a public function, got none");

  std::string list;
  for (const std::string &known : names)
    list += (list.empty() ? "@" : ", @") + known;
  throw Error(QuantOptErrorCompile, "expected the name of a function (", list,
              "), got ", name.empty() ? "none" : "@", name);
}

} // namespace quant_opt::runtime
