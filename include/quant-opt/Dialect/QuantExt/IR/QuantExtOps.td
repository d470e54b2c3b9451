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

def QuantExt_Words : QuantExt_StaticMatrix<[I8, I16, I32]>;
def QuantExt_Floats : QuantExt_StaticMatrix<[F16, BF16, F32]>;

def QuantExt_UnpackOp : QuantExt_Op<"unpack", [Pure]> {
  let summary = "Takes unsigned codes out of words";
  let description = [{
    With `L` codes of `bits` bits to a word, code `i` along the packing's axis
    is in word `i / L`, in the lane that holds number `i mod L`.

    ```mlir
    %codes = quant_ext.unpack %words bits 4 packing <axis = 0>
        : tensor<16x64xi32> -> tensor<128x64xi8>
    ```
  }];
  let arguments = (ins QuantExt_Words:$words, I32Attr:$bits,
                       QuantExt_PackingAttr:$packing);
  let results = (outs QuantExt_StaticMatrix<[AnySignlessInteger]>:$result);
  let assemblyFormat = [{
    $words `bits` $bits `packing` $packing attr-dict
    `:` type($words) `->` type($result)
  }];
}

def QuantExt_DequantizeOp : QuantExt_Op<"dequantize", [Pure]> {
  let summary = "Turns a stored weight into floats";
  let description = [{
    `result[i, j] = (code[i, j] - zero[b]) * scale[b]`, where `b` is the block
    that holds `(i, j)`. The product is formed in f32, and rounded once.

    ```mlir
    %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
        : tensor<32x64xi32>, tensor<2x64xf16>, tensor<2x8xi32>
        -> tensor<256x64xf16>
    ```
  }];
  let arguments = (ins QuantExt_Words:$codes, QuantExt_Floats:$scales,
                       Optional<QuantExt_Words>:$zeros,
                       QuantExt_FormatAttr:$format);
  let results = (outs QuantExt_Floats:$result);
  let assemblyFormat = [{
    $codes `,` $scales (`,` $zeros^)? `format` `(` $format `)` attr-dict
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
    kernel may skip the weight's rounding, or round the scales to the input's
    type first. `schedule` replaces the compiler's choices for it.

    ```mlir
    %y = quant_ext.matmul ins(%x, %w : tensor<?x256xf16>, tensor<256x64xf16>)
        bias(%b : tensor<64xf16>) outs(%init : tensor<?x64xf16>)
        -> tensor<?x64xf16>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F16, BF16, F32]>:$input,
                       QuantExt_Floats:$weight,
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

def QuantExt_RepackOp : QuantExt_Op<"repack", [Pure]> {
  let summary = "Reorders a stored weight into records";
  let description = [{
    The operands are those of `dequantize`, for a weight of `depth` by `columns`
    or, if `transposed`, the reverse. Record `[i, j]` holds rows from `128 * i`
    and columns from `16 * j`. Past the weight's edge, its last row and column
    repeat.

    ```mlir
    %records = quant_ext.repack 256 by 64 %codes, %scales format(#symmetric)
        record(#record) : tensor<32x64xi32>, tensor<2x64xf16> -> tensor<2x4x264xi32>
    ```
  }];
  let arguments = (ins QuantExt_Words:$codes, QuantExt_Floats:$scales,
                       Optional<QuantExt_Words>:$zeros,
                       QuantExt_FormatAttr:$format, QuantExt_RecordAttr:$record,
                       ConfinedAttr<I64Attr, [IntPositive]>:$depth,
                       ConfinedAttr<I64Attr, [IntPositive]>:$columns,
                       UnitAttr:$transposed);
  let results = (outs 3DTensorOf<[I32]>:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $depth `by` $columns
    $codes `,` $scales (`,` $zeros^)? `format` `(` $format `)`
    `record` `(` $record `)` attr-dict
    `:` type($codes) `,` type($scales) (`,` type($zeros)^)? `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The records that hold a weight of `depth` rows in `format`, or null if
    /// none can.
    static RecordAttr inferRecord(FormatAttr format, int64_t depth,
                                  bool transposed);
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
