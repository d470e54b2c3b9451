//===- QuantExtOps.td - Ops on tensors ---------------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTOPS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTOPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.td"

class QuantExt_Op<string mnemonic, list<Trait> traits = []>
    : Op<QuantExt_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

class QuantExt_StaticMatrix<list<Type> types>
    : Type<And<[2DTensorOf<types>.predicate, HasStaticShapePred]>,
           "statically shaped " # 2DTensorOf<types>.summary,
           "::mlir::RankedTensorType">;

def QuantExt_Words : 2DTensorOf<[I8, I16, I32, F8E4M3FN]>;
def QuantExt_Floats : 2DTensorOf<[F16, BF16, F32]>;
def QuantExt_Scales : 2DTensorOf<[F16, BF16, F32, F8E4M3FN, F8E8M0FNU, I8]>;
def QuantExt_Zeros : 2DTensorOf<[I8, I16, I32, F16, BF16, F32]>;
def QuantExt_Indices : 1DTensorOf<[I32]>;

def QuantExt_UnpackOp : QuantExt_Op<"unpack", [Pure]> {
  let summary = "Takes unsigned codes out of words";
  let description = [{
    Code `i` along the packing's axis starts at bit `i * bits` of its words. The
    rows may be dynamic if that axis is 1.

    ```mlir
    %codes = quant_ext.unpack %words bits 4 packing <axis = 0>
        : tensor<16x64xi32> -> tensor<128x64xi8>
    ```
  }];
  let arguments = (ins QuantExt_Words:$words, I32Attr:$bits,
                       QuantExt_PackingAttr:$packing);
  let results = (outs 2DTensorOf<[AnySignlessInteger]>:$result);
  let assemblyFormat = [{
    $words `bits` $bits `packing` $packing attr-dict
    `:` type($words) `->` type($result)
  }];
}

def QuantExt_DequantizeOp : QuantExt_Op<"dequantize", [
    Pure, AttrSizedOperandSegments]> {
  let summary = "Turns a stored tensor into floats";
  let description = [{
    `result[i, j] = (code[i, j] - zero[b]) * scale[b] * global`, where `b` is
    the block that holds `(i, j)`. It is computed in f32, and rounded once.

    The optional operands are present when the format says so. A negative entry
    of `groups` counts from the end. 8-bit floats may come as their bits, in
    `i8`. The rows may be dynamic if blocks and packings run along axis 1.

    ```mlir
    %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
        : tensor<32x64xi32>, tensor<2x64xf16>, tensor<2x8xi32>
        -> tensor<256x64xf16>
    ```
  }];
  let arguments = (ins QuantExt_Words:$codes, QuantExt_Scales:$scales,
                       Optional<QuantExt_Zeros>:$zeros,
                       Optional<QuantExt_Indices>:$groups,
                       Optional<TensorRankOf<[F32], [0, 1]>>:$global,
                       QuantExt_FormatAttr:$format);
  let results = (outs QuantExt_Floats:$result);
  let assemblyFormat = [{
    $codes `,` $scales (`,` $zeros^)?
    (`groups` `(` $groups^ `:` type($groups) `)`)?
    (`global` `(` $global^ `:` type($global) `)`)?
    `format` `(` $format `)` attr-dict
    `:` type($codes) `,` type($scales) (`,` type($zeros)^)? `->` type($result)
  }];
}

def QuantExt_MatmulOp : QuantExt_Op<"matmul", [
    Pure, DestinationStyleOpInterface, AllTypesMatch<["init", "result"]>]> {
  let summary = "A linear layer";
  let description = [{
    `result[m, n] = bias[n] + sum over k of input[m, k] * weight[k, n]`, summed
    in f32 and rounded once. A `transposed` weight is `[N, K]`. The contents of
    `init` are ignored.

    Where `dequantize` defines the weight, the two become one kernel. That
    kernel may skip the rounding of either operand, or round 16-bit scales to
    the input's type. Where it defines both operands in FP4, this is the
    block-scaled matmul. `schedule` replaces the compiler's choices for it.

    ```mlir
    %y = quant_ext.matmul ins(%x, %w : tensor<?x256xf16>, tensor<256x64xf16>)
        bias(%b : tensor<64xf16>) outs(%init : tensor<?x64xf16>)
        -> tensor<?x64xf16>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F16, BF16, F32]>:$input,
                       QuantExt_StaticMatrix<[F16, BF16, F32]>:$weight,
                       Optional<1DTensorOf<[F16, BF16, F32]>>:$bias,
                       2DTensorOf<[F16, BF16, F32]>:$init, UnitAttr:$transposed,
                       OptionalAttr<QuantExt_ScheduleAttr>:$schedule);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? attr-dict
    `ins` `(` $input `,` $weight `:` type($input) `,` type($weight) `)`
    (`bias` `(` $bias^ `:` type($bias) `)`)?
    `outs` `(` $init `:` type($init) `)` `->` type($result)
  }];
  let extraClassDeclaration = [{
    mlir::MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }

    /// What follows the sum, in the terms of `fused_matmul`.
    mlir::OperandRange getExtras() { return getBiasMutable(); }
    llvm::SmallVector<mlir::AffineMap> getExtraMaps();
    mlir::Value buildEpilogue(mlir::ImplicitLocOpBuilder &builder,
                              mlir::ValueRange arguments);
  }];
}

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
    what lies past the weight's edge, hold some of its other elements.

    ```mlir
    %records = quant_ext.repack 256 by 64 %codes : tensor<32x64xi32>
        scales(%scales : tensor<2x64xf16>) format(#symmetric) record(#record)
        -> tensor<2x4x264xi32>
    ```
  }];
  let arguments = (ins QuantExt_Words:$codes, Optional<QuantExt_Scales>:$scales,
                       Optional<QuantExt_Zeros>:$zeros,
                       Optional<QuantExt_Indices>:$groups,
                       Optional<QuantExt_Indices>:$order,
                       QuantExt_FormatAttr:$format, QuantExt_RecordAttr:$record,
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
    `format` `(` $format `)` `record` `(` $record `)` attr-dict `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The records that hold such a weight in `format`, or null if none can.
    static RecordAttr inferRecord(FormatAttr format, int64_t depth,
                                  int64_t columns, bool transposed);
  }];
}

class QuantExt_Shaped<list<Type> types, int rank>
    : AnyTypeOf<[TensorRankOf<types, [rank]>, MemRefRankOf<types, [rank]>], "",
                "::mlir::ShapedType">;

def QuantExt_FusedMatmulOp : QuantExt_Op<"fused_matmul", [
    DestinationStyleOpInterface, IsolatedFromAbove, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "One kernel: decode, multiply, and an elementwise epilogue";
  let description = [{
    Multiplies `input` by the weight that `records` hold. The region turns each
    f32 sum into a result, given one element of each of the `extras`; `maps`
    finds those elements from the result's row and column.

    ```mlir
    %y = quant_ext.fused_matmul #record
        ins(%x, %records : tensor<?x256xf16>, tensor<2x4x264xi32>)
        extras(%b : tensor<64xf32>) maps [affine_map<(m, n) -> (n)>]
        outs(%init : tensor<?x64xf16>) {
    ^bb0(%sum: f32, %bias: f32):
      %total = arith.addf %sum, %bias : f32
      %rounded = arith.truncf %total : f32 to f16
      quant_ext.yield %rounded : f16
    } -> tensor<?x64xf16>
    ```
  }];
  let arguments = (ins QuantExt_Shaped<[F16, BF16], 2>:$input,
                       QuantExt_Shaped<[I32], 3>:$records,
                       Variadic<AnyShaped>:$extras,
                       QuantExt_Shaped<[F16, BF16, F32], 2>:$init,
                       QuantExt_RecordAttr:$record, AffineMapArrayAttr:$maps,
                       OptionalAttr<QuantExt_ScheduleAttr>:$schedule);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let regions = (region SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    $record (`schedule` $schedule^)? attr-dict
    `ins` `(` $input `,` $records `:` type($input) `,` type($records) `)`
    (`extras` `(` $extras^ `:` type($extras) `)`)? `maps` $maps
    `outs` `(` $init `:` type($init) `)` $epilogue (`->` type($result)^)?
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// K is a multiple of this, the elements in one line of shared memory.
    static constexpr int64_t kDepthMultiple = 64;

    mlir::MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }
    int64_t getDepth() { return getInput().getType().getDimSize(1); }
    /// Copies the epilogue to `builder`'s position, and returns what it yields.
    mlir::Value inlineEpilogue(mlir::OpBuilder &builder,
                               mlir::ValueRange arguments);
  }];
}

def QuantExt_YieldOp : QuantExt_Op<"yield", [
    Pure, ReturnLike, Terminator, HasParent<"FusedMatmulOp">]> {
  let summary = "Ends an epilogue with its result";
  let arguments = (ins AnyFloat:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
  let hasVerifier = 0;
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTOPS_TD
