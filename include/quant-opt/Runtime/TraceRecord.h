//===- TraceRecord.h - What a traced block writes ---------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_TRACERECORD_H
#define QUANT_OPT_RUNTIME_TRACERECORD_H

#include <cstdint>

namespace quant_opt::runtime {

/// The 64-bit fields of a block's record. All but the first are times from
/// `%globaltimer`, in nanoseconds, and stay 0 if the block has no such phase.
enum class TraceField : uint8_t {
  Multiprocessor,
  Start,
  /// The wait for the preceding kernel returned.
  Waited,
  /// The first step's tiles had all arrived.
  FirstData,
  LastStep,
  End,
  /// The producer of the weights issued its first copy, and its last.
  FirstCopy,
  LastCopy
};

inline constexpr int64_t kTraceFields = 8;

/// Marks the allocation that stands for the records in a host function.
inline constexpr const char *kTraceAttr = "quant_gpu.trace";

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_TRACERECORD_H
