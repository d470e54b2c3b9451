//===- LayoutOps.td - Operands as tensor cores want them ---*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_LAYOUTOPS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_LAYOUTOPS_TD

include "quant-opt/Dialect/QuantExt/IR/QuantExtBase.td"

def QuantExt_SortGroupsOp : QuantExt_Op<"sort_groups", [Pure]> {
  let summary = "Orders a weight's rows by their group";
  let description = [{
    Lists the rows of each of `count` groups in turn, in their own order. Each
    group starts at a multiple of `alignment`, and -1 fills the gaps.

    ```mlir
    %order = quant_ext.sort_groups %groups count 2 alignment 16
        : tensor<256xi32> -> tensor<320xi32>
    ```
  }];
  let arguments = (ins QuantExt_Indices:$groups,
                       ConfinedAttr<I64Attr, [IntPositive]>:$count,
                       ConfinedAttr<I64Attr, [IntPositive]>:$alignment);
  let results = (outs QuantExt_Indices:$result);
  let assemblyFormat = [{
    $groups `count` $count `alignment` $alignment attr-dict
    `:` type($groups) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The longest that the list of `rows` rows can be.
    static int64_t getLength(int64_t rows, int64_t count, int64_t alignment) {
      return rows + std::min(rows, count) * (alignment - 1);
    }
  }];
}

def QuantExt_RepackOp : QuantExt_Op<"repack", [Pure, AttrSizedOperandSegments]> {
  let summary = "Reorders a stored weight into records";
  let description = [{
    The operands are those of `dequantize`, for a weight of `depth` by `columns`
    or, if `transposed`, the reverse; scales that the records do not hold are
    left out. Record `[i, j]` holds rows from `128 * i` and columns from
    `16 * j`. With a group index, rows come as `order` lists them. Gaps, and
    what lies past the weight's edge, hold some of its other elements. Without
    a format, the weight is a plain 16-bit one.

    ```mlir
    %records = quant_ext.repack 256 by 64 %codes : tensor<32x64xi32>
        scales(%scales : tensor<2x64xf16>) format(#symmetric) record(#record)
        -> tensor<2x4x264xi32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[I8, I16, I32, F8E4M3FN, F16, BF16]>:$codes,
                       Optional<QuantExt_Scales>:$scales,
                       Optional<QuantExt_Zeros>:$zeros,
                       Optional<QuantExt_Indices>:$groups,
                       Optional<QuantExt_Indices>:$order,
                       OptionalAttr<QuantExt_FormatAttr>:$format,
                       QuantExt_RecordAttr:$record,
                       ConfinedAttr<I64Attr, [IntPositive]>:$depth,
                       ConfinedAttr<I64Attr, [IntPositive]>:$columns,
                       UnitAttr:$transposed);
  let results = (outs 3DTensorOf<[I32]>:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $depth `by` $columns $codes `:` type($codes)
    (`scales` `(` $scales^ `:` type($scales) `)`)?
    (`zeros` `(` $zeros^ `:` type($zeros) `)`)?
    (`groups` `(` $groups^ `:` type($groups) `)`)?
    (`order` `(` $order^ `:` type($order) `)`)?
    (`format` `(` $format^ `)`)? `record` `(` $record `)` attr-dict `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The records that hold such a weight in `format`, or null if none can.
    static RecordAttr inferRecord(FormatAttr format, int64_t depth,
                                  int64_t columns, bool transposed, bool forBf16);
  }];
}

def QuantExt_PairRecordsOp : QuantExt_Op<"pair_records", [Pure]> {
  let summary = "Interleaves the columns of two repacked weights";
  let description = [{
    Columns `2 * n` and `2 * n + 1` are column `n` of `first` and of `second`,
    counted from their offsets. One thread then holds the sums of both.

    ```mlir
    %both = quant_ext.pair_records %records[0], %records[32] columns 32 record(#record)
        : tensor<2x4x264xi32>, tensor<2x4x264xi32> -> tensor<2x4x264xi32>
    ```
  }];
  let arguments = (ins QuantExt_Records:$first, QuantExt_Records:$second,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$first_offset,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$second_offset,
                       ConfinedAttr<I64Attr, [IntPositive]>:$columns,
                       QuantExt_RecordAttr:$record);
  let results = (outs QuantExt_Records:$result);
  let assemblyFormat = [{
    $first `[` $first_offset `]` `,` $second `[` $second_offset `]` `columns` $columns
    `record` `(` $record `)` attr-dict `:` type($first) `,` type($second) `->` type($result)
  }];
}

def QuantExt_RepackPanelsOp : QuantExt_Op<"repack_panels", [Pure]> {
  let summary = "Reorders an FP4 operand for tensor cores that scale blocks";
  let description = [{
    The operands are those of `dequantize`, for a tensor of `shape` whose first
    axis is K or, if `transposed`, whose second is. Panel `[i, j]` holds 128 of K
    from `128 * i`, for 128 lines of the other axis from `128 * j`. It is as large
    as eight records. What lies past an edge is 0. A `weight`'s lines are ordered
    so that each thread gets the sums of neighbouring columns.

    ```mlir
    %panels = quant_ext.repack_panels transposed ?x64 %codes, %scales format(#nvfp4)
        : tensor<?x32xi8>, tensor<?x4xf8E4M3FN> -> tensor<1x?x2304xi32>
    ```
  }];
  let arguments = (ins QuantExt_Words:$codes, QuantExt_Scales:$scales,
                       QuantExt_FormatAttr:$format,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$shape,
                       UnitAttr:$transposed, UnitAttr:$weight);
  let results = (outs 3DTensorOf<[I32]>:$result);
  let assemblyFormat = [{
    (`weight` $weight^)? (`transposed` $transposed^)? custom<DimensionList>($shape)
    $codes `,` $scales `format` `(` $format `)` attr-dict
    `:` type($codes) `,` type($scales) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// What the panels of such a tensor hold, or null if none can.
    static RecordAttr inferRecord(FormatAttr format, bool transposed);

    int64_t getDepth() { return getShape()[getTransposed() ? 1 : 0]; }
    int64_t getLines() { return getShape()[getTransposed() ? 0 : 1]; }
  }];
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_LAYOUTOPS_TD
