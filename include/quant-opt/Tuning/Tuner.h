//===- Tuner.h - Plans chosen by measurement --------------------*- C++ -*-===//

#ifndef QUANT_OPT_TUNING_TUNER_H
#define QUANT_OPT_TUNING_TUNER_H

#include "quant-opt/Program/Program.h"

namespace quant_opt {

inline constexpr QuantOptTuning kDefaultTuning = [] {
  QuantOptTuning options{};
  options.candidates = 12;
  options.margin = 0.03;
  return options;
}();

/// Times `program` on `device` with other plans for its launches, and records
/// those that win. Returns all measurements as JSON, which docs/tuning.md
/// describes. Throws a runtime::Error.
std::string tune(const Program &program, const runtime::Device &device,
                 const QuantOptTuning &options);

} // namespace quant_opt

#endif // QUANT_OPT_TUNING_TUNER_H
