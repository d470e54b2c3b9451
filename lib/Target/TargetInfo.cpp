//===- TargetInfo.cpp - Facts about each chip -----------------------------===//

#include "quant-opt/Target/TargetInfo.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace quant_opt;

static constexpr TargetInfo ampere(StringLiteral chip, unsigned multiprocessors,
                                   int64_t sharedKiB, double terabytes,
                                   double teraflops) {
  return {.chip = chip,
          .ptx = "+ptx80",
          .multiprocessors = multiprocessors,
          .hasBulkCopies = false,
          .hasClusters = false,
          .hasDependentLaunch = false,
          .hasWarpgroupMma = false,
          .sharedBytes = sharedKiB * 1024,
          .reservedSharedBytes = 1024,
          .registers = 64 * 1024,
          .bytesPerMicrosecond = terabytes * 1e6,
          .flopsPerMicrosecond = teraflops * 1e6};
}

/// Adds what Hopper brought, and its successors kept, and the chip's own `mma`.
static constexpr TargetInfo modern(TargetInfo target, StringLiteral ptx,
                                   bool TargetInfo::*mma) {
  target.ptx = ptx;
  target.hasBulkCopies = target.hasClusters = target.hasDependentLaunch = true;
  target.hasTensorMaps = target.hasFp8Conversion = target.*mma = true;
  return target;
}

// The cards are the A100, RTX 3090, RTX 4090, H100, B200 and RTX 5090. Only the
// H100's rates are measured; the others are nominal, with sums in f32.
static constexpr TargetInfo kTargets[] = {
    ampere("sm_80", 108, 164, 2.0, 312),
    ampere("sm_86", 82, 100, 0.94, 71),
    ampere("sm_89", 128, 100, 1.0, 165),
    modern(ampere("sm_90a", 132, 228, 3.16, 720), "+ptx86",
           &TargetInfo::hasWarpgroupMma),
    modern(ampere("sm_100a", 148, 228, 8.0, 2250), "+ptx88",
           &TargetInfo::hasTensorMemory),
    modern(ampere("sm_120a", 170, 100, 1.8, 210), "+ptx88",
           &TargetInfo::hasScaledMma),
};

/// What is left for a host that can only pass pointers to `cuLaunchKernel`, and
/// checks no kernel's result. Clusters stay, as a kernel states its own.
static TargetInfo plain(TargetInfo target) {
  target.hasTensorMaps = target.hasDependentLaunch = false;
  target.hasScaledMma = target.hasTensorMemory = false;
  return target;
}

unsigned TargetInfo::getRegistersPerThread(unsigned warps,
                                           unsigned occupancy) const {
  // Each quarter of an SM has its own registers, and hands them out in eights.
  // A block keeps to its share of each, as its neighbour is another kernel's.
  unsigned threads = llvm::alignTo(warps, 4) * kWarpSize * occupancy;
  return std::min(registers / threads / 8 * 8, 248U);
}

const TargetInfo *quant_opt::findTarget(StringRef chip) {
  for (const TargetInfo &target : kTargets)
    if (target.chip == chip)
      return &target;
  return nullptr;
}

std::string quant_opt::describeUnknownTarget(StringRef chip) {
  auto chips =
      llvm::map_range(kTargets, [](const TargetInfo &target) -> StringRef {
        return target.chip;
      });
  return "expected a target of " + llvm::join(chips, ", ") + ", got '" +
         chip.str() + "'";
}

FailureOr<TargetInfo> quant_opt::lookupTarget(Operation *op, StringRef chip,
                                              unsigned multiprocessors) {
  bool isPlain = chip.consume_back(kPlainLaunches);
  const TargetInfo *known = findTarget(chip);
  if (!known)
    return emitError(op->getLoc(), describeUnknownTarget(chip));
  TargetInfo target = isPlain ? plain(*known) : *known;
  if (multiprocessors != 0)
    target.multiprocessors = multiprocessors;
  return target;
}
