//===- Bench.h - The time of one call ---------------------------*- C++ -*-===//

#ifndef QUANT_OPT_TOOLS_QUANT_RUN_BENCH_H
#define QUANT_OPT_TOOLS_QUANT_RUN_BENCH_H

#include "quant-opt/Run/Workload.h"

namespace quant_opt::run {

/// The median time of a call with prepared weights, in microseconds. On a GPU,
/// the calls are replayed as a CUDA graph, and take turns among enough copies
/// of the inputs that none is found in L2.
double measureMedianTime(const runtime::Executable &executable,
                         const runtime::Device *gpu,
                         std::span<const HostTensor> inputs);

/// Replays the same graph, with the `traced` code in its last few calls.
void traceCalls(const runtime::Executable &executable,
                const runtime::Executable &traced, const runtime::Device &gpu,
                std::span<const HostTensor> inputs, runtime::Trace &trace);

} // namespace quant_opt::run

#endif // QUANT_OPT_TOOLS_QUANT_RUN_BENCH_H
