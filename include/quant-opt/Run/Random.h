//===- Random.h - Seeded arguments ------------------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUN_RANDOM_H
#define QUANT_OPT_RUN_RANDOM_H

#include "quant-opt/Run/HostTensor.h"

#include <span>

namespace quant_opt::run {

/// Argument `index` of a function, the same on every run. Integers are random
/// bits and floats are standard normal, except that those of weights are near
/// `gain` times the scale at which a 4-bit layer keeps its input's magnitude.
HostTensor makeRandomArgument(std::span<const runtime::TensorType> types,
                              std::span<const uint32_t> weightArguments,
                              size_t index, int64_t rows, double gain = 1);

} // namespace quant_opt::run

#endif // QUANT_OPT_RUN_RANDOM_H
