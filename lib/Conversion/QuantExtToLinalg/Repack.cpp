//===- Repack.cpp - What prepares a weight --------------------------------===//

#include "Definitions.h"
#include "Elements.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Target/RecordLayout.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// `result[i]` is `initial` plus the sum of `term(i, j, over[j])`, in i32.
static Value
sumOver(ImplicitLocOpBuilder &b, int64_t size, int64_t initial, Value over,
        function_ref<Int(ImplicitLocOpBuilder &, Int, Int, Int)> term) {
  return accumulate(b, getEmpty(b, RankedTensorType::get(size, b.getI32Type())),
                    Int::i32(b, initial),
                    tensor::getMixedSize(b, b.getLoc(), over, 0),
                    [&](auto &b, ArrayRef<Int> at, Value sofar) {
                      return term(b, at[0].toI32(), at[1].toI32(),
                                  Int(b, getElement(b, over, at[1]))) +
                             sofar;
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

/// Fills words `first` to `end` of every record or panel.
static Value fillSection(ImplicitLocOpBuilder &b, Value records, int64_t first,
                         int64_t end, ElementFn getWord,
                         ArrayRef<int64_t> threadTile = {1, 1, 1}) {
  if (first == end)
    return records;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), records);
  sizes[2] = b.getIndexAttr(end - first);
  auto offsets = getAsIndexOpFoldResult(b.getContext(), {0, 0, first});
  SmallVector<OpFoldResult> strides(3, b.getIndexAttr(1));
  Value section =
      tensor::ExtractSliceOp::create(b, records, offsets, sizes, strides);
  return tensor::InsertSliceOp::create(
      b, withThreadTile(tabulate(b, section, getWord), threadTile), records,
      offsets, sizes, strides);
}

/// Records of the weight whose element at `k` and `column` is what `read`
/// gives. Those may lie past its edge.
static Value buildRecords(
    ImplicitLocOpBuilder &b, RankedTensorType type, RecordAttr record,
    function_ref<RecordElement(ImplicitLocOpBuilder &, Int k, Int column)> read,
    int64_t threadRecords = 1) {
  auto readAt = [&](ImplicitLocOpBuilder &b, ArrayRef<Int> at,
                    WeightIndex index) {
    return read(b, at[0] * RecordAttr::kDepth + index.k,
                at[1] * RecordAttr::kColumns + index.column);
  };
  // With a lane's run for each thread, a warp's stores are contiguous.
  Value records = fillSection(
      b, getEmpty(b, type), 0, record.getScalesWord(),
      [&](auto &b, ArrayRef<Int> at) {
        LaneWord own = getLaneWord(record, at[2]);
        return packWord(record, own.word, [&](Int number, int64_t half) {
          return readAt(b, at,
                        getWeightIndex({own.lane, number, Int::index(b, half)}))
              .code;
        });
      },
      {1, threadRecords, getRunWords(record)});
  auto fillGroups = [&](int64_t first, int64_t end, int64_t bits,
                        Int RecordElement::*part) {
    records =
        fillSection(b, records, first, end, [&](auto &b, ArrayRef<Int> at) {
          Int word = Int::i32(b, 0);
          for (int64_t lane = 0; lane < 32 / bits; ++lane)
            word = word |
                   readAt(b, at,
                          getScaleIndex(record, at[2] * (32 / bits) + lane)).*
                           part
                       << lane * bits;
          return word;
        });
  };
  fillGroups(record.getScalesWord(), record.getZerosWord(),
             record.getScaleBits(), &RecordElement::scale);
  fillGroups(record.getZerosWord(), record.getWords(), record.getZeroBits(),
             &RecordElement::zero);
  return records;
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, RepackOp op) {
  StoredWeight weight = {
      {op.getCodes(), op.getScales(), op.getZeros(), op.getGroups()},
      op.getFormatAttr()};
  auto source = op.getCodes().getDefiningOp<DequantizeOp>();
  // Such a weight's groups mostly run along the columns, so that neighbouring
  // records share their scales.
  int64_t threadRecords = source ? 8 : 1;
  return buildRecords(
      b, op.getType(), op.getRecord(),
      [&](auto &b, Int k, Int column) -> RecordElement {
        if (op.getOrder())
          k = lookUp(b, op.getOrder(),
                     k.min(op.getOrder().getType().getDimSize(0) - 1))
                  .toIndex();
        // As an unsigned number, a gap's -1 is clamped too.
        SmallVector<Int, 2> at = {k.min(op.getDepth() - 1),
                                  column.min(op.getColumns() - 1)};
        if (op.getTransposed())
          std::swap(at[0], at[1]);
        Int none = Int::i32(b, 0);
        if (source)
          return {getBits(b, dequantizeElement(b, source, at)), none, none};
        if (!weight.format)
          return {getBits(b, getElement(b, op.getCodes(), at)), none, none};
        return {weight.getCode(b, at),
                op.getScales() ? weight.getScale(b, at) : none,
                weight.getZero(b, at)};
      },
      threadRecords);
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, PairRecordsOp op) {
  return buildRecords(b, op.getType(), op.getRecord(),
                      [&](auto &b, Int k, Int column) -> RecordElement {
                        Int own = (column / 2).min(op.getColumns() - 1),
                            isFirst = (column % 2).equals(0);
                        RecordElement first =
                            readRecords(b, op.getFirst(), op.getRecord(), k,
                                        own + op.getFirstOffset());
                        RecordElement second =
                            readRecords(b, op.getSecond(), op.getRecord(), k,
                                        own + op.getSecondOffset());
                        return {isFirst.select(first.code, second.code),
                                isFirst.select(first.scale, second.scale),
                                isFirst.select(first.zero, second.zero)};
                      });
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, RepackPanelsOp op) {
  StoredWeight operand = {{op.getCodes(), op.getScales(), nullptr, nullptr},
                          op.getFormat()};
  int64_t group =
      RepackPanelsOp::inferRecord(op.getFormat(), op.getTransposed())
          .getGroup();
  Value lines = ShapedType::isDynamic(op.getLines())
                    ? b.createOrFold<tensor::DimOp>(op.getCodes(), 0)
                    : Int::index(b, op.getLines());
  Value panels =
      getEmpty(b, op.getType(), op.getCodes(), RecordAttr::kPanelLines);

  auto fill = [&](int64_t first, int64_t end, int64_t bits, int64_t stride,
                  PanelIndex (*locate)(Int), auto read) {
    panels = fillSection(b, panels, first, end, [&](auto &b, ArrayRef<Int> at) {
      PanelIndex index = locate(at[2] * 4);
      Int line = at[1] * RecordAttr::kPanelLines +
                 (op.getWeight() ? getColumnOfLine(index.line) : index.line);
      Int word = Int::i32(b, 0);
      for (int64_t i = 0; i < 32 / bits; ++i) {
        Int k = at[0] * RecordAttr::kDepth + (index.along + i) * stride;
        SmallVector<Int, 2> source = {k.min(op.getDepth() - 1),
                                      line.min(Value(Int(b, lines) - 1))};
        if (op.getTransposed())
          std::swap(source[0], source[1]);
        Int field = (operand.*read)(b, source);
        word = word |
               ((k < op.getDepth()) & (line < lines)).select(field, field & 0)
                   << i * bits;
      }
      return word;
    });
  };
  fill(0, kPanelCodeBytes / 4, 4, 1, getCodeIndex, &StoredWeight::getCode);
  fill(kPanelCodeBytes / 4, op.getType().getDimSize(2), 8, group, getScaleIndex,
       &StoredWeight::getScale);
  return panels;
}
