//===- Meaning.h - What a function's arguments stand for --------*- C++ -*-===//

#ifndef QUANT_OPT_RUN_MEANING_H
#define QUANT_OPT_RUN_MEANING_H

#include "quant-opt/Program/Program.h"

namespace quant_opt::run {

/// What limits the values that an argument can sensibly have.
struct Meaning {
  /// If not 0, it holds positive floats of about this size.
  double size = 0;
  /// It scales a weight.
  bool isGain = false;
  /// Its bytes are floats of this type, whatever its own.
  std::optional<runtime::ElementType> floats = {};
  /// If not 0, it is a group index with this many entries for each group.
  int64_t groupSize = 0;
  /// If not 0, each run of this many entries is a permutation.
  int64_t permutes = 0;
};

/// Without IR, each float of a weight is taken for the scale of 4-bit codes.
std::vector<Meaning> guessMeanings(const runtime::Function &function);

/// The meaning of each argument, from the ops that read it. With scales of
/// these sizes, each layer keeps the size of its input.
std::vector<Meaning> findMeanings(const Program &program);

} // namespace quant_opt::run

#endif // QUANT_OPT_RUN_MEANING_H
