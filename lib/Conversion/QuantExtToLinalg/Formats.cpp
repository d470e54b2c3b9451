//===- Formats.cpp - Packing, decoding and swizzling ----------------------===//

#include "Definitions.h"
#include "Elements.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"
#include "quant-opt/Target/PanelLayout.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// The equal parts of a row in which `words` and the `codes` that they hold
/// both break.
static int64_t countSegments(Value words, ShapedType codes, unsigned bits) {
  auto type = cast<ShapedType>(words.getType());
  bool isFull = type.getDimSize(1) * type.getElementTypeBitWidth() ==
                codes.getDimSize(1) * bits;
  return isFull ? std::gcd(type.getDimSize(1), codes.getDimSize(1)) : 1;
}

/// A thread that takes all of a word's codes loads it once.
static SmallVector<int64_t> getUnpackingTile(PackingAttr packing,
                                             unsigned bits) {
  if (packing.getAxis() == 0)
    return {8, 8};
  return {1, bits == 3 ? 32 : 8};
}

/// The bits of a word of `width` that the code numbered `number` fills, given
/// that the word starts at bit `start` of its stream.
static Int placeCode(Int code, Int number, Int start, int64_t bits,
                     int64_t width) {
  // Counted from one code before the word, every position is positive.
  Int position = number * bits + bits - start;
  Int shifted = code << (position.max(bits) - bits).min(width - 1).toI32() >>
                ((position & 0) + bits - position.min(bits)).toI32();
  return (position < width + bits).select(shifted, shifted & 0);
}

Value quant_opt::packCodes(ImplicitLocOpBuilder &b, Value codes, unsigned bits,
                           PackingAttr packing, RankedTensorType type) {
  auto codesType = cast<ShapedType>(codes.getType());
  unsigned axis = packing.getAxis();
  int64_t width = type.getElementTypeBitWidth(),
          count = codesType.getDimSize(axis);
  Value words =
      tabulate(b, getEmpty(b, type, codes), [&](auto &b, ArrayRef<Int> word) {
        auto getCode = [&](Int number) {
          SmallVector<Int, 2> at(word);
          at[axis] = number.min(count - 1);
          Int code =
              Int(b, getElement(b, codes, at)).toI32() & ((1 << bits) - 1);
          return type.getDimSize(axis) * width == count * bits
                     ? code
                     : (number < count).select(code, code & 0);
        };
        Int packed = Int::i32(b, 0);
        int64_t lanes = width / bits;
        if (width % bits == 0) {
          for (int64_t lane = 0; lane < lanes; ++lane) {
            int64_t held =
                packing.getOrder().empty() ? lane : packing.getOrder()[lane];
            packed = packed | getCode(word[axis] * lanes + held) << lane * bits;
          }
        } else {
          Int start = word[axis] * width;
          for (int64_t i = 0; i < lanes + 2; ++i)
            packed = packed | placeCode(getCode(start / bits + i),
                                        start / bits + i, start, bits, width);
        }
        return fromBits(b, packed, type.getElementType());
      });
  return withSegments(words, axis == 1 && width % bits == 0
                                 ? countSegments(words, codesType, bits)
                                 : 1);
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, PackOp op) {
  return packCodes(b, op.getCodes(), op.getBits(), op.getPacking(),
                   op.getType());
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, UnpackOp op) {
  Value codes = tabulate(b, getEmpty(b, op.getType(), op.getWords()),
                         [&](auto &b, ArrayRef<Int> at) {
                           return readCode(b, op.getWords(), op.getBits(),
                                           op.getPacking(), at)
                               .to(op.getType().getElementType());
                         });
  SmallVector<int64_t> tile = getUnpackingTile(op.getPacking(), op.getBits());
  if (tile[0] == 1 && op.getType().getElementTypeBitWidth() == 8)
    tile[1] = std::max<int64_t>(tile[1], 16);
  return withThreadTile(codes, tile);
}

Value quant_opt::dequantizeElement(ImplicitLocOpBuilder &b, DequantizeOp op,
                                   ArrayRef<Int> at) {
  StoredWeight weight = {
      {op.getCodes(), op.getScales(), op.getZeros(), op.getGroups()},
      op.getFormat()};
  return convertFloat(b, weight.getValue(b, at, op.getGlobal()),
                      op.getType().getElementType());
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, DequantizeOp op) {
  FormatAttr format = op.getFormat();
  Value values = tabulate(
      b, getEmpty(b, op.getType(), op.getCodes()),
      [&](auto &b, ArrayRef<Int> at) { return dequantizeElement(b, op, at); });
  SmallVector<int64_t> tile =
      getUnpackingTile(format.getPacking(), format.getBits());
  // Rows that share their scales and zero points load them once.
  tile[0] = std::max(tile[0], std::gcd(format.getBlock()[0], 4));
  return withThreadTile(values, tile);
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, SwizzleScalesOp op) {
  bool inTiles = op.getLayout() == Swizzle::Tiles;
  Value rows = b.createOrFold<tensor::DimOp>(op.getScales(), 0);
  int64_t columns = op.getScales().getType().getDimSize(1);
  Value empty = getEmpty(b, op.getType(), op.getScales(), op.getTileRows());
  Value swizzled = tabulate(b, empty, [&](auto &b, ArrayRef<Int> at) {
    PanelIndex inner = inTiles ? getScaleIndex(at[2])
                               : PanelIndex{at[2] / kScaleTileColumns,
                                            at[2] % kScaleTileColumns};
    Int row = at[inTiles ? 0 : 1] * op.getTileRows() + inner.line;
    Int column = at[inTiles ? 1 : 0] * kScaleTileColumns + inner.along;
    Int bits = getBits(b, getElement(b, op.getScales(),
                                     {row.min(Value(Int(b, rows) - 1)),
                                      column.min(columns - 1)}));
    return fromBits(b,
                    ((row < rows) & (column < columns)).select(bits, bits & 0),
                    op.getType().getElementType());
  });
  // A thread reads 16 bytes of four rows, and its neighbours complete the
  // sectors that it reads and writes.

  if (inTiles)
    return withWarpTile(withThreadTile(swizzled, {1, 4, 16}), {1, 8, 4});
  return withThreadTile(swizzled, {4, 1, 16});
}
