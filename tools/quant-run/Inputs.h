//===- Inputs.h - Arguments from files or at random -------------*- C++ -*-===//

#ifndef QUANT_OPT_TOOLS_QUANT_RUN_INPUTS_H
#define QUANT_OPT_TOOLS_QUANT_RUN_INPUTS_H

#include "quant-opt/Run/HostTensor.h"
#include "quant-opt/Run/Meaning.h"

#include <span>

namespace quant_opt::run {

/// One tensor for each of `types`, read from `paths` in order. Where a path is
/// empty or missing the tensor is random, and the same on every run. `rows`
/// defaults to the row count of the files, and else to a small batch.
std::vector<HostTensor> makeInputs(std::span<const runtime::TensorType> types,
                                   std::span<const Meaning> meanings,
                                   std::span<const std::string> paths,
                                   std::optional<int64_t> rows);

} // namespace quant_opt::run

#endif // QUANT_OPT_TOOLS_QUANT_RUN_INPUTS_H
