//===- Random.cpp - Seeded arguments --------------------------------------===//

#include "quant-opt/Run/Random.h"

#include "llvm/ADT/STLExtras.h"

#include <random>

using quant_opt::runtime::TensorType;

namespace quant_opt::run {
namespace {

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
  // Drawing and rounding are slow. After a prime count, no two rows are alike.
  constexpr size_t kPeriod = 262139;
  for (size_t i = 0; i < std::min(tensor.size(), kPeriod); ++i)
    tensor.set(i, scale ? *scale * nearOne(engine) : normal(engine));
  size_t period = kPeriod * runtime::getByteSize(type.element);
  for (size_t at = period; at < tensor.bytes.size(); at += period)
    std::memcpy(&tensor.bytes[at], tensor.bytes.data(),
                std::min(period, tensor.bytes.size() - at));
  return tensor;
}

} // namespace

HostTensor makeRandomArgument(std::span<const TensorType> types,
                              std::span<const uint32_t> weightArguments,
                              size_t index, int64_t rows, double gain) {
  std::optional<double> scale;
  if (llvm::is_contained(weightArguments, index))
    scale = gain * getUnitScale(types, weightArguments);
  return makeRandom(withRows(types[index], rows), index, scale);
}

} // namespace quant_opt::run
