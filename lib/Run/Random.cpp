//===- Random.cpp - Seeded arguments --------------------------------------===//

#include "quant-opt/Run/Random.h"

#include <algorithm>
#include <random>

using quant_opt::runtime::TensorType;

namespace quant_opt::run {
namespace {

void fillBits(HostTensor &tensor, std::mt19937_64 &engine) {
  for (size_t at = 0; at < tensor.bytes.size(); at += sizeof(uint64_t)) {
    uint64_t bits = engine();
    std::memcpy(&tensor.bytes[at], &bits,
                std::min(sizeof(bits), tensor.bytes.size() - at));
  }
}

/// Near `size` unless that is 0.
void fillFloats(HostTensor &tensor, double size, std::mt19937_64 &engine) {
  std::uniform_real_distribution nearOne(0.5, 1.5);
  std::normal_distribution normal;
  // Drawing and rounding are slow. After a prime count, no two rows are alike.
  constexpr size_t kPeriod = 262139;
  for (size_t i = 0; i < std::min(tensor.size(), kPeriod); ++i)
    tensor.set(i, size != 0 ? size * nearOne(engine) : normal(engine));
  size_t period = kPeriod * runtime::getByteSize(tensor.type.element);
  for (size_t at = period; at < tensor.bytes.size(); at += period)
    std::memcpy(&tensor.bytes[at], tensor.bytes.data(),
                std::min(period, tensor.bytes.size() - at));
}

/// Each run of `length` is a permutation, with its entries divided by
/// `repeats`.
void fillIndices(HostTensor &tensor, size_t length, size_t repeats,
                 std::mt19937_64 &engine) {
  size_t width = runtime::getByteSize(tensor.type.element);
  std::vector<uint64_t> run(length);
  for (size_t i = 0; i < length; ++i)
    run[i] = i / repeats;
  for (size_t i = 0; i < tensor.size(); ++i) {
    if (i % length == 0)
      std::ranges::shuffle(run, engine);
    std::memcpy(&tensor.bytes[i * width], &run[i % length], width);
  }
}

} // namespace

HostTensor makeRandom(const TensorType &type, const Meaning &meaning,
                      uint64_t seed, double gain) {
  HostTensor tensor(type);
  std::mt19937_64 engine(seed);
  tensor.type.element = meaning.floats.value_or(type.element);
  double size = meaning.size * (meaning.isGain ? gain : 1);
  // These floats have no sign.
  if (size == 0 && tensor.type.element == runtime::ElementType::F8E8M0FNU)
    size = 1;
  if (getSemantics(tensor.type.element))
    fillFloats(tensor, size, engine);
  else if (meaning.groupSize != 0)
    fillIndices(tensor, tensor.size(), meaning.groupSize, engine);
  else if (meaning.permutes != 0)
    fillIndices(tensor, meaning.permutes, 1, engine);
  else
    fillBits(tensor, engine);
  tensor.type = type;
  return tensor;
}

} // namespace quant_opt::run
