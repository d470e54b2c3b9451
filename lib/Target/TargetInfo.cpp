//===- TargetInfo.cpp - Facts about each chip -----------------------------===//

#include "quant-opt/Target/TargetInfo.h"

using namespace mlir;
using namespace quant_opt;

static constexpr TargetInfo kTargets[] = {
    {.chip = "sm_90a",
     .ptx = "+ptx86",
     .multiprocessors = 132,
     .sharedBytes = 228 * 1024L,
     .reservedSharedBytes = 1024,
     .registers = 64 * 1024,
     .bytesPerMicrosecond = 3.16e6,
     .flopsPerMicrosecond = 720e6},
};

unsigned TargetInfo::getRegistersPerThread(unsigned warps) const {
  // Each quarter of an SM has its own registers, and hands them out in eights.
  unsigned threads = llvm::alignTo(warps, 4) * kWarpSize;
  return std::min(registers / threads / 8 * 8, 248U);
}

FailureOr<TargetInfo> quant_opt::lookupTarget(Operation *op, StringRef chip,
                                              unsigned multiprocessors) {
  for (TargetInfo target : kTargets) {
    if (target.chip != chip)
      continue;
    if (multiprocessors != 0)
      target.multiprocessors = multiprocessors;
    return target;
  }
  InFlightDiagnostic error = emitError(op->getLoc(), "expected a target of ");
  llvm::interleaveComma(
      kTargets, error, [&](const TargetInfo &target) { error << target.chip; });
  return error << ", got '" << chip << "'";
}
