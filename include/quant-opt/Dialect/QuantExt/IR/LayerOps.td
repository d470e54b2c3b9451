//===- LayerOps.td - What layers compute -------------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_LAYEROPS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_LAYEROPS_TD

include "quant-opt/Dialect/QuantExt/IR/QuantExtBase.td"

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
    block-scaled matmul, which takes the chip's own instructions for it unless it
    is `portable`. `schedule` replaces the compiler's choices.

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
                       UnitAttr:$portable,
                       OptionalAttr<QuantExt_ScheduleAttr>:$schedule);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? (`portable` $portable^)? attr-dict
    `ins` `(` $input `,` $weight `:` type($input) `,` type($weight) `)`
    (`bias` `(` $bias^ `:` type($bias) `)`)?
    `outs` `(` $init `:` type($init) `)` `->` type($result)
  }];
  let extraClassDeclaration = [{
    mlir::MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }

    /// Where the input's and the weight's elements lie, by row, column and term.
    static llvm::SmallVector<mlir::AffineMap> getFactorMaps(mlir::MLIRContext *context,
                                                            bool transposed);

    /// K is so short that the sum is cheapest in another matmul's epilogue.
    bool isThin() { return getInput().getType().getDimSize(1) <= 64; }

    /// What follows the sum, in the terms of `fused_matmul`.
    mlir::OperandRange getExtras() { return getBiasMutable(); }
    llvm::SmallVector<mlir::AffineMap> getExtraMaps();
    mlir::Value buildEpilogue(mlir::ImplicitLocOpBuilder &builder,
                              mlir::ValueRange arguments);
  }];
}

def QuantExt_RotateGivensOp : QuantExt_Op<"rotate_givens", [
    Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Scales channels, then rotates them in rounds of pairs";
  let description = [{
    Each row is multiplied by `scales`. In round `r`, entries `2t` and `2t + 1` of
    `pairs[r]` are channels `i` and `j` of the group that those entries lie in.
    With the cosine `c` and the sine `s` of `angles[r, t]`, they become
    `(xi * c + xj * s, xj * c - xi * s)`. Each round's pairs must permute each
    group. It is computed in f32, though a GPU may round each group's matrix to a
    16-bit input's type.

    ```mlir
    %y = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 128
        : tensor<?x256xf16>, tensor<8x256xi16>, tensor<8x128xf16>, tensor<1x256xf16>
    ```
  }];
  let arguments = (ins QuantExt_Floats:$input, QuantExt_StaticMatrix<[I16, I32]>:$pairs,
                       QuantExt_Floats:$angles, QuantExt_Floats:$scales,
                       ConfinedAttr<I64Attr, [IntPositive]>:$group);
  let results = (outs QuantExt_Floats:$result);
  let assemblyFormat = [{
    $input `,` $pairs `,` $angles `,` $scales `group` $group attr-dict
    `:` type($input) `,` type($pairs) `,` type($angles) `,` type($scales)
  }];
}

def QuantExt_RotateHadamardOp : QuantExt_Op<"rotate_hadamard", [
    Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Rotates each block of a row by a Hadamard matrix";
  let description = [{
    `m` is the first of 172, 156, 140, 108, 60, 52, 36, 28, 40, 20, 12 and 1 that
    divides the block, and `P = block / m` must be a power of two. A block, viewed
    as `[m, P]`, becomes `H_m * x * H_P / sqrt(block)` in f32. `H_P` is
    Sylvester's matrix, and `H_m` is Paley's or Williamson's.

    ```mlir
    %y = quant_ext.rotate_hadamard %x block 448 : tensor<?x448xf16>
    ```
  }];
  let arguments = (ins QuantExt_Floats:$input, ConfinedAttr<I64Attr, [IntPositive]>:$block);
  let results = (outs QuantExt_Floats:$result);
  let assemblyFormat = "$input `block` $block attr-dict `:` type($input)";
}

def QuantExt_GateOp : QuantExt_Op<"gate", [Pure]> {
  let summary = "A gated activation";
  let description = [{
    `activation(min(gate, limit)) * clamp(value, -limit, limit)`, in f32 and rounded
    once. A gate of one column serves its whole row.

    ```mlir
    %y = quant_ext.gate silu %gate, %up limit 7.0
        : tensor<?x64xf16>, tensor<?x64xf16> -> tensor<?x64xf16>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F16, BF16, F32, F8E4M3FN]>:$gate,
                       2DTensorOf<[F16, BF16, F32, F8E4M3FN]>:$value,
                       QuantExt_ActivationAttr:$activation, OptionalAttr<F32Attr>:$limit);
  let results = (outs QuantExt_Floats:$result);
  let assemblyFormat = [{
    $activation $gate `,` $value (`limit` $limit^)? attr-dict
    `:` type($gate) `,` type($value) `->` type($result)
  }];
}

def QuantExt_RmsNormOp : QuantExt_Op<"rms_norm", [
    Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Normalizes each row by its root mean square";
  let description = [{
    `x * rsqrt(mean(x^2) + epsilon) * weight`, in f32 and rounded once.

    ```mlir
    %y = quant_ext.rms_norm %x, %weight epsilon 1.0e-5
        : tensor<?x64xf16>, tensor<64xf16>
    ```
  }];
  let arguments = (ins QuantExt_Floats:$input, 1DTensorOf<[F16, BF16, F32]>:$weight,
                       F32Attr:$epsilon);
  let results = (outs QuantExt_Floats:$result);
  let assemblyFormat = [{
    $input `,` $weight `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)
  }];
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_LAYEROPS_TD
