//===- Repack.cpp - What prepares a weight --------------------------------===//

#include "Elements.h"
#include "Generics.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Target/RecordLayout.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// `result[i]` is `initial` plus the sum of `term(i, j, over[j])`, in i32.
static Value
sumOver(ImplicitLocOpBuilder &b, int64_t size, int64_t initial, Value over,
        function_ref<Int(ImplicitLocOpBuilder &, Int, Int, Int)> term) {
  Value empty = getEmpty(b, RankedTensorType::get(size, b.getI32Type()));
  Value init = linalg::FillOp::create(b, Value(Int::i32(b, initial)), empty)
                   .getResult(0);
  auto getMap = [&](unsigned dim) {
    return AffineMap::get(2, 0, b.getAffineDimExpr(dim));
  };
  return buildGeneric(
      b, over, init, {getMap(1), getMap(0)},
      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
        Int i(b, linalg::IndexOp::create(b, 0));
        Int j(b, linalg::IndexOp::create(b, 1));
        return term(b, i.toI32(), j.toI32(), Int(b, elements[0])) + elements[1];
      });
}

static Int lookUp(ImplicitLocOpBuilder &b, Value table, Int index) {
  return {b, tensor::ExtractOp::create(b, table, Value(index.toIndex()))};
}

/// A counting sort, with every count a reduction. It runs once for a weight.
Value quant_opt::decompose(ImplicitLocOpBuilder &b, SortGroupsOp op) {
  int64_t rows = op.getGroups().getType().getDimSize(0);
  int64_t count = op.getCountAttr().getInt(),
          alignment = op.getAlignmentAttr().getInt();
  Value groups = tabulate(
      b, getEmpty(b, op.getGroups().getType()), [&](auto &b, ArrayRef<Int> at) {
        return readGroup(b, op.getGroups(), count, at[0]).toI32();
      });
  Value sizes =
      sumOver(b, count, 0, groups, [](auto &, Int group, Int, Int other) {
        return other.equals(group).toI32();
      });
  Value starts =
      sumOver(b, count, 0, sizes, [&](auto &, Int group, Int other, Int size) {
        return (other < group).toI32() * size.ceilDiv(alignment) * alignment;
      });
  Value places =
      sumOver(b, rows, 0, groups, [&](auto &b, Int row, Int other, Int group) {
        return (group.equals(lookUp(b, groups, row)) & (other < row)).toI32() +
               other.equals(row).toI32() * lookUp(b, starts, group);
      });
  return sumOver(b, op.getType().getDimSize(0), -1, places,
                 [](auto &, Int place, Int row, Int wanted) {
                   return wanted.equals(place).toI32() * (row + 1);
                 });
}

/// The stored element that belongs at `index` of the record `at`.
static SmallVector<Int, 2> locate(ImplicitLocOpBuilder &b, RepackOp op,
                                  ArrayRef<Int> at, WeightIndex index) {
  Int k = at[0] * RecordAttr::kDepth + index.k;
  if (op.getOrder())
    k = lookUp(b, op.getOrder(),
               k.min(op.getOrder().getType().getDimSize(0) - 1))
            .toIndex();
  // As an unsigned number, a gap's -1 is clamped too.
  SmallVector<Int, 2> source = {
      k.min(op.getDepth() - 1),
      (at[1] * RecordAttr::kColumns + index.column).min(op.getColumns() - 1)};
  if (op.getTransposed())
    std::swap(source[0], source[1]);
  return source;
}

/// Fills words `first` to `end` of every record.
static Value fillSection(ImplicitLocOpBuilder &b, Value records, int64_t first,
                         int64_t end, ElementFn getWord) {
  if (first == end)
    return records;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), records);
  sizes[2] = b.getIndexAttr(end - first);
  auto offsets = getAsIndexOpFoldResult(b.getContext(), {0, 0, first});
  SmallVector<OpFoldResult> strides(3, b.getIndexAttr(1));
  Value section =
      tensor::ExtractSliceOp::create(b, records, offsets, sizes, strides);
  return tensor::InsertSliceOp::create(b, tabulate(b, section, getWord),
                                       records, offsets, sizes, strides);
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, RepackOp op) {
  StoredWeight weight = {
      {op.getCodes(), op.getScales(), op.getZeros(), op.getGroups()},
      op.getFormat()};
  RecordAttr record = op.getRecord();
  Value records = fillSection(
      b, getEmpty(b, op.getType()), 0, record.getScalesWord(),
      [&](auto &b, ArrayRef<Int> at) {
        LaneWord own = getLaneWord(record, at[2]);
        return packWord(record, own.word, [&](Int number, int64_t half) {
          WeightIndex index =
              getWeightIndex({own.lane, number, Int::index(b, half)});
          return weight.getCode(b, locate(b, op, at, index));
        });
      });

  auto fillGroups = [&](int64_t first, int64_t end, int64_t bits, auto read) {
    records =
        fillSection(b, records, first, end, [&](auto &b, ArrayRef<Int> at) {
          Int word = Int::i32(b, 0);
          for (int64_t lane = 0; lane < 32 / bits; ++lane) {
            WeightIndex index =
                getScaleIndex(record, at[2] * (32 / bits) + lane);
            word = word | (weight.*read)(b, locate(b, op, at, index))
                              << lane * bits;
          }
          return word;
        });
  };
  fillGroups(record.getScalesWord(), record.getZerosWord(),
             record.getScaleBits(), &StoredWeight::getScale);
  fillGroups(record.getZerosWord(), record.getWords(), record.getZeroBits(),
             &StoredWeight::getZero);
  return records;
}
