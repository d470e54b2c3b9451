//===- PanelLayout.h - Where a panel keeps FP4 ------------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_PANELLAYOUT_H
#define QUANT_OPT_TARGET_PANELLAYOUT_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt {

// A panel's codes are four pieces, each 32 of K for one line after the other.
// Its scales follow, in tiles of 128 lines by 4.
//
//   | piece 0: line 0 .. 127 | piece 1 | piece 2 | piece 3 | tile 0 | tile 1 |
//
// That is the tensor memory instructions' K-major layout without a swizzle, and
// a warp reads its fragments from it without bank conflicts.
inline constexpr int64_t kPieceDepth = 32;
inline constexpr int64_t kPieceLineBytes = 16;
inline constexpr int64_t kPanelPieceBytes =
    ext::RecordAttr::kPanelLines * kPieceLineBytes;
inline constexpr int64_t kPanelCodeBytes =
    ext::RecordAttr::kDepth / kPieceDepth * kPanelPieceBytes;
inline constexpr int64_t kScaleTileColumns = 4;
inline constexpr int64_t kScaleTileBytes =
    ext::RecordAttr::kPanelLines * kScaleTileColumns;

/// A line, and a position along it.
struct PanelIndex {
  Int line;
  Int along;
};

/// The byte that holds a code, and the first code that a byte holds.
inline Int getCodeByte(PanelIndex index) {
  return index.along / kPieceDepth * kPanelPieceBytes +
         index.line * kPieceLineBytes + index.along % kPieceDepth / 2;
}
inline PanelIndex getCodeIndex(Int byte) {
  return {byte % kPanelPieceBytes / kPieceLineBytes,
          byte / kPanelPieceBytes * kPieceDepth + byte % kPieceLineBytes * 2};
}

/// Where a scale lies in a row of tiles, and the reverse.
inline Int getScaleByte(PanelIndex index) {
  return index.along / kScaleTileColumns * kScaleTileBytes +
         index.line % 32 * 16 + index.line / 32 * kScaleTileColumns +
         index.along % kScaleTileColumns;
}
inline PanelIndex getScaleIndex(Int byte) {
  return {byte % kScaleTileBytes / 16 + byte % 16 / kScaleTileColumns * 32,
          byte / kScaleTileBytes * kScaleTileColumns +
              byte % kScaleTileColumns};
}

/// A thread gets the sums of lines g and g + 8, so those are neighbouring
/// columns of a weight.
inline Int getLineOfColumn(Int column) {
  return column / 16 * 16 + column % 16 / 2 + column % 2 * 8;
}
inline Int getColumnOfLine(Int line) {
  return line / 16 * 16 + line % 8 * 2 + line % 16 / 8;
}

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_PANELLAYOUT_H
