//===- Slice.h - A tile and the buffer around it ----------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_SLICE_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_SLICE_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace quant_opt {

/// Where an operand of a tiled op comes from.
struct Slice {
  mlir::TypedValue<mlir::MemRefType> whole;
  llvm::SmallVector<mlir::OpFoldResult> offsets;
};

/// Looks through the view that takes `tile` inside `loop`. A tile that is all
/// of its buffer has none.
inline Slice getSlice(mlir::Value tile, mlir::Operation *loop) {
  while (auto cast = tile.getDefiningOp<mlir::memref::CastOp>())
    tile = cast.getSource();
  auto view = tile.getDefiningOp<mlir::memref::SubViewOp>();
  if (view && loop->isAncestor(view))
    return {view.getSource(), view.getMixedOffsets()};
  auto whole = llvm::cast<mlir::TypedValue<mlir::MemRefType>>(tile);
  mlir::OpFoldResult zero = mlir::Builder(loop).getIndexAttr(0);
  return {whole, llvm::SmallVector<mlir::OpFoldResult>(
                     whole.getType().getRank(), zero)};
}

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOQUANTGPU_SLICE_H
