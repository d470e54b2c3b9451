//===- ChooseTarget.h - Which code a GPU runs -------------------*- C++ -*-===//

#ifndef QUANT_OPT_PROGRAM_CHOOSETARGET_H
#define QUANT_OPT_PROGRAM_CHOOSETARGET_H

#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Runtime/Device.h"

namespace quant_opt {

/// The options for code of the chip `target` that runs on `device`. An empty
/// `target` stands for the device's own chip or, if the compiler does not know
/// that one, for code that suits any GPU since Ampere. Throws a runtime::Error
/// if the code cannot run there.
GpuOptions chooseTarget(const runtime::Device &device,
                        const std::string &target);

} // namespace quant_opt

#endif // QUANT_OPT_PROGRAM_CHOOSETARGET_H
