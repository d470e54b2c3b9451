//===- Inputs.cpp - Arguments from files or at random ---------------------===//

#include "Inputs.h"
#include "Npy.h"
#include "quant-opt/Runtime/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <random>

using quant_opt::runtime::TensorType;

namespace quant_opt::run {
namespace {

constexpr int64_t kDefaultRows = 7;

/// The scale at which a layer keeps its input's magnitude, taking the width of
/// the first activations for the length of every sum.
double getUnitScale(std::span<const TensorType> types,
                    std::span<const uint32_t> weightArguments) {
  // The standard deviation of a random 4-bit code less a random zero point.
  constexpr double kCodeDeviation = 6.5;
  for (auto [index, type] : llvm::enumerate(types))
    if (!llvm::is_contained(weightArguments, index) &&
        getSemantics(type.element) && type.shape.size() >= 2 &&
        type.shape.back() > 0)
      return 1 / (kCodeDeviation * std::sqrt(type.shape.back()));
  return 1 / kCodeDeviation;
}

/// Integers are random bits. Floats are near `scale` if it is given, and else
/// standard normal.
HostTensor makeRandom(const TensorType &type, uint64_t seed,
                      std::optional<double> scale) {
  HostTensor tensor(type);
  std::mt19937_64 engine(seed);
  if (!getSemantics(type.element)) {
    for (size_t at = 0; at < tensor.bytes.size(); at += sizeof(uint64_t)) {
      uint64_t bits = engine();
      std::memcpy(&tensor.bytes[at], &bits,
                  std::min(sizeof(bits), tensor.bytes.size() - at));
    }
    return tensor;
  }
  std::uniform_real_distribution nearOne(0.5, 1.5);
  std::normal_distribution normal;
  for (size_t i = 0; i < tensor.size(); ++i)
    tensor.set(i, scale ? *scale * nearOne(engine) : normal(engine));
  return tensor;
}

} // namespace

std::vector<HostTensor> makeInputs(std::span<const TensorType> types,
                                   std::span<const uint32_t> weightArguments,
                                   std::span<const std::string> paths,
                                   std::optional<int64_t> rows) {
  if (paths.size() > types.size())
    throw runtime::Error(QuantOptErrorArgument, "expected at most ",
                         types.size(), " --input files, got ", paths.size());
  if (rows && (*rows < 0 || *rows > runtime::kMaxRows))
    throw runtime::Error(QuantOptErrorArgument, "expected --rows from 0 to ",
                         runtime::kMaxRows, ", got ", *rows);

  std::vector<std::optional<HostTensor>> files(types.size());
  for (auto [file, path, type] : llvm::zip(files, paths, types)) {
    if (path.empty())
      continue;
    const HostTensor &tensor = file.emplace(readNpy(path, type.element));
    for (auto [declared, actual] : llvm::zip(type.shape, tensor.type.shape))
      if (declared == runtime::kRows && !rows)
        rows = actual;
  }

  double unitScale = getUnitScale(types, weightArguments);
  std::vector<HostTensor> inputs;
  for (auto [index, file, type] : llvm::enumerate(files, types)) {
    std::optional<double> scale;
    if (llvm::is_contained(weightArguments, index))
      scale = unitScale;
    inputs.push_back(
        file ? std::move(*file)
             : makeRandom(withRows(type, rows.value_or(kDefaultRows)), index,
                          scale));
  }
  return inputs;
}

} // namespace quant_opt::run
