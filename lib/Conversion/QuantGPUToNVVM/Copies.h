//===- Copies.h - From global to shared memory ------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTGPUTONVVM_COPIES_H
#define QUANT_OPT_CONVERSION_QUANTGPUTONVVM_COPIES_H

#include "Patterns.h"

namespace quant_opt::kernel {

/// Starts the copy of `op` to `tile`, by whatever means the target has. The
/// whole warp runs this, and `barrier` ends a phase when the tile is there.
void emitCopy(Emitter &b, RingPutOp op, mlir::Value tile, mlir::Value barrier);

/// Whether each lane copies a part, and arrives at that barrier.
inline bool isCopiedByLanes(TileType tile, const TargetInfo &target) {
  bool isMatrix = tile.getShape().size() == 2;
  return !(isMatrix ? target.hasTensorMaps : target.hasBulkCopies) ||
         tile.holdsScales();
}

} // namespace quant_opt::kernel

#endif // QUANT_OPT_CONVERSION_QUANTGPUTONVVM_COPIES_H
