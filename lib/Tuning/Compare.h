//===- Compare.h - Whether two plans agree ----------------------*- C++ -*-===//

#ifndef QUANT_OPT_TUNING_COMPARE_H
#define QUANT_OPT_TUNING_COMPARE_H

#include "quant-opt/Run/HostTensor.h"

#include <span>

namespace quant_opt::tuning {

/// The largest root mean square of any of `tensors`, where integers count as 1.
/// NaN if an element is not finite.
double getMagnitude(std::span<const run::HostTensor> tensors);

/// Whether each piece of a few thousand elements is within a relative L2 error
/// of `tolerance`, so that one wrong tile of many shows. For integers that is
/// the share of bytes that differ.
bool agree(std::span<const run::HostTensor> actual,
           std::span<const run::HostTensor> expected, double tolerance);

} // namespace quant_opt::tuning

#endif // QUANT_OPT_TUNING_COMPARE_H
