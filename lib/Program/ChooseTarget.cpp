//===- ChooseTarget.cpp - Which code a GPU runs ---------------------------===//

#include "quant-opt/Program/ChooseTarget.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Target/TargetInfo.h"

using namespace mlir;
using namespace quant_opt;
using runtime::Error;

/// Of the targets that newer GPUs can run, this needs the least shared memory.
static constexpr const char *kFallback = "sm_86";
static constexpr int kOldestCapability = 80;

/// Code with a suffix, as in `sm_90a`, uses features that no other chip has.
static bool isPortableTo(StringRef chip, const runtime::Device &device) {
  int capability = 0;
  return chip.consume_front("sm_") && !chip.getAsInteger(10, capability) &&
         capability <= device.getCapability();
}

GpuOptions quant_opt::chooseTarget(const runtime::Device &device,
                                   const std::string &target) {
  std::string own = device.getChip();
  if (device.getCapability() < kOldestCapability)
    throw Error(QuantOptErrorDevice, "expected a GPU of sm_", kOldestCapability,
                " or newer, got ", own, " (", device.getName(), ")");

  GpuOptions options;
  options.multiprocessors =
      device.getAttribute(runtime::cuda::kDeviceMultiprocessors);
  options.chip = target;
  if (target.empty())
    options.chip = findTarget(own) ? own : kFallback;
  const TargetInfo *info = findTarget(options.chip);
  if (!info)
    throw Error(QuantOptErrorArgument, describeUnknownTarget(options.chip));
  if (options.chip == own)
    return options;

  if (!isPortableTo(options.chip, device))
    throw Error(QuantOptErrorDevice, "expected a target that runs on ", own,
                " (", device.getName(), "), got ", options.chip);
  if (int bytes = device.getAttribute(
          runtime::cuda::kDeviceSharedBytesPerMultiprocessor);
      bytes < info->sharedBytes)
    throw Error(QuantOptErrorDevice, "expected ", info->sharedBytes,
                " bytes of shared memory for code of ", options.chip, ", got ",
                bytes, " (", device.getName(), ")");
  options.assembleFor = own;
  return options;
}
