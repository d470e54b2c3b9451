//===- TargetInfo.h - Facts about each chip ---------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_TARGETINFO_H
#define QUANT_OPT_TARGET_TARGETINFO_H

#include "mlir/IR/Operation.h"

namespace quant_opt {

inline constexpr unsigned kWarpSize = 32;
inline constexpr unsigned kWarpgroupWarps = 4;

struct TargetInfo {
  llvm::StringLiteral chip;
  /// The PTX version to emit, as an LLVM feature.
  llvm::StringLiteral ptx;
  unsigned multiprocessors;
  /// The copy engine, and barriers that count bytes.
  bool hasBulkCopies;
  /// It also copies tiles of a matrix, which a launch must describe to it.
  bool hasTensorMaps = false;
  bool hasClusters;
  /// A kernel can start before its predecessor in the stream has ended.
  bool hasDependentLaunch;
  bool hasWarpgroupMma;
  /// One instruction turns two FP8 into f16.
  bool hasFp8Conversion = false;
  /// Either multiplies FP4 with block scales: in warps, or in tensor memory.
  bool hasScaledMma = false;
  bool hasTensorMemory = false;
  /// Per SM. The driver keeps `reservedSharedBytes` for each block on it.
  int64_t sharedBytes;
  int64_t reservedSharedBytes;
  unsigned registers;
  /// Rates of the whole card, for floors and costs.
  double bytesPerMicrosecond;
  double flopsPerMicrosecond;

  /// The shared memory of each of `occupancy` blocks that fill an SM.
  int64_t getSharedBytesPerBlock(unsigned occupancy) const {
    // What several leave over lets a block of a general kernel be the larger.
    int64_t spare = occupancy > 1 ? 128 : 0;
    return sharedBytes / occupancy / 1024 * 1024 - reservedSharedBytes - spare;
  }
  /// The registers of each thread, in one of `occupancy` blocks of `warps`
  /// warps.
  unsigned getRegistersPerThread(unsigned warps, unsigned occupancy) const;
};

/// The facts about `chip`, or null if it is unknown.
const TargetInfo *findTarget(llvm::StringRef chip);

/// The message that refuses an unknown `chip`.
std::string describeUnknownTarget(llvm::StringRef chip);

/// After a chip's name, asks `lookupTarget` for the facts of kernels that take
/// no tensor map and no launch attribute.
inline constexpr llvm::StringLiteral kPlainLaunches = "-plain";

/// The facts about `chip`, with `multiprocessors` SMs unless that is 0. An
/// unknown chip is reported on `op`.
llvm::FailureOr<TargetInfo> lookupTarget(mlir::Operation *op,
                                         llvm::StringRef chip,
                                         unsigned multiprocessors = 0);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_TARGETINFO_H
