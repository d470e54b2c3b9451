//===- Replay.h - Calls timed in a CUDA graph -------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUN_REPLAY_H
#define QUANT_OPT_RUN_REPLAY_H

#include "quant-opt/Runtime/Device.h"

#include <functional>
#include <vector>

namespace quant_opt::run {

/// How many copies of `bytes` must take turns so that none is found in L2.
size_t countColdCopies(const runtime::Device &gpu, size_t bytes);

double getMedian(std::vector<double> samples);

class Replay {
public:
  /// Captures `launch` for each number below `calls`. `gpu` and `stream` must
  /// outlive this.
  Replay(const runtime::Device &gpu, void *stream, size_t calls,
         const std::function<void(size_t)> &launch);

  /// The microseconds of one call, from one more replay.
  double measure() const;

private:
  const runtime::Device &gpu;
  void *stream;
  size_t calls;
  runtime::Resource graph, start, stop;
};

} // namespace quant_opt::run

#endif // QUANT_OPT_RUN_REPLAY_H
