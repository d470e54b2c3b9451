//===- Trace.h - A timeline of the blocks of many launches ------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_TRACE_H
#define QUANT_OPT_RUNTIME_TRACE_H

#include "quant-opt/Runtime/Device.h"

#include <mutex>
#include <vector>

namespace quant_opt::runtime {

/// The records of traced launches on one device, from any number of functions.
/// A launch that was captured in a graph overwrites its own on each replay.
/// Members may be called from several threads at once.
class Trace {
public:
  /// Zeroed memory for the records of one more launch, which lasts as long as
  /// the result or the trace. May be called during a capture.
  Resource addLaunch(const Device &device, std::string function,
                     std::string kernel, int64_t blocks);

  // These two wait for all work on the device. They leave out what has not run.

  /// Chrome's trace events, with a track for each SM.
  std::string getJson() const;
  /// For each launch, when its blocks reached each phase and where they ran.
  std::string getSummary() const;

private:
  struct Entry {
    std::string function;
    std::string kernel;
    int64_t blocks;
    Resource records;
  };
  struct Timeline;
  Timeline read() const;

  mutable std::mutex mutex;
  std::unique_ptr<Device> device;
  std::vector<Entry> entries;
  /// Launches share allocations, since making one delays the launch.
  Resource pool;
  size_t poolBytes = 0;
  size_t usedBytes = 0;
};

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_TRACE_H
