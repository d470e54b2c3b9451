//===- Random.h - Seeded arguments ------------------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUN_RANDOM_H
#define QUANT_OPT_RUN_RANDOM_H

#include "quant-opt/Run/HostTensor.h"
#include "quant-opt/Run/Meaning.h"

namespace quant_opt::run {

/// A tensor that suits `meaning`, the same on every run. Where that says
/// nothing, integers are random bits and floats are standard normal. `gain`
/// multiplies the scales of weights.
HostTensor makeRandom(const runtime::TensorType &type, const Meaning &meaning,
                      uint64_t seed, double gain = 1);

} // namespace quant_opt::run

#endif // QUANT_OPT_RUN_RANDOM_H
