//===- GpuExecutable.h - Runs plans on a GPU --------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_GPUEXECUTABLE_H
#define QUANT_OPT_RUNTIME_GPUEXECUTABLE_H

#include "quant-opt/Runtime/Device.h"
#include "quant-opt/Runtime/Executable.h"

namespace quant_opt::runtime {

/// Loads the kernels and constants of one function onto `device`. An empty name
/// selects the module's only function.
///
/// A launch allocates nothing, never synchronizes and can be captured in a CUDA
/// graph. The executable must outlive such graphs, and any work in flight.
std::unique_ptr<Executable> loadOnGpu(const Module &module,
                                      std::string_view function,
                                      const Device &device);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_GPUEXECUTABLE_H
