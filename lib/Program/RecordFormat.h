//===- RecordFormat.h - A tuning record as text -----------------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_PROGRAM_RECORDFORMAT_H
#define QUANT_OPT_LIB_PROGRAM_RECORDFORMAT_H

#include "quant-opt/Dialect/QuantExt/Transforms/Plans.h"

namespace quant_opt {

using PlansByRows = ext::Plans::mapped_type;

std::string formatRecord(const std::string &problem, const PlansByRows &plans);

/// Nothing unless `text` is a sound record of `problem`. Throws a
/// runtime::Error that names `path` if it is of a later version.
std::optional<PlansByRows> parseRecord(const std::string &problem,
                                       std::string_view text,
                                       const std::string &path);

} // namespace quant_opt

#endif // QUANT_OPT_LIB_PROGRAM_RECORDFORMAT_H
