//===- FormatOps.td - Into and out of stored formats -------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_FORMATOPS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_FORMATOPS_TD

include "quant-opt/Dialect/QuantExt/IR/QuantExtBase.td"

def QuantExt_PackOp : QuantExt_Op<"pack", [Pure]> {
  let summary = "Puts unsigned codes into words";
  let description = [{
    The inverse of `unpack`. It takes the low `bits` of each code, and the bits
    that no code fills are 0.

    ```mlir
    %words = quant_ext.pack %codes bits 4 packing <axis = 0>
        : tensor<128x64xi8> -> tensor<16x64xi32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[AnySignlessInteger]>:$codes, I32Attr:$bits,
                       QuantExt_PackingAttr:$packing);
  let results = (outs 2DTensorOf<[I8, I16, I32]>:$result);
  let assemblyFormat = [{
    $codes `bits` $bits `packing` $packing attr-dict
    `:` type($codes) `->` type($result)
  }];
}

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
                       Optional<QuantExt_Global0D>:$global,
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

def QuantExt_QuantizeOp : QuantExt_Op<"quantize", [Pure]> {
  let summary = "Turns floats into the operands of `dequantize`";
  let description = [{
    Each block gets the scale that takes its values to the codes' range:

    | Codes | Scale, before the global one is taken out |
    |---|---|
    | Floats | `amax / largest code` |
    | Integers | `amax / ((2^bits - 1) / 2)` |
    | With stored zero points | `(max(high, 0) - min(low, 0)) / (2^bits - 1)` |

    That is raised to `min_scale`, and rounded to the nearest finite value of its
    type. An E8M0 scale for float codes follows the OCP's rule, which may clip:
    `2^(floor(log2 amax) - the codes' largest exponent)`. For integers, or with
    `round_scales_up`, it is the least power of two that clips nothing.

    A code is the value over the stored scale in f32, rounded as `ties` says and
    saturated. A scale of 0 gives codes that stand for 0, and a NaN gives its
    block a scale of NaN. The format cannot have a group index.

    ```mlir
    %codes, %scales = quant_ext.quantize %x global(%g : tensor<f32>) format(#nvfp4)
        : tensor<?x64xf16> -> tensor<?x32xi8>, tensor<?x4xf8E4M3FN>
    ```
  }];
  let arguments = (ins QuantExt_Floats:$input, Optional<QuantExt_Global0D>:$global,
                       QuantExt_FormatAttr:$format,
                       DefaultValuedAttr<QuantExt_TiesAttr, "::quant_opt::ext::Ties::Even">:$ties,
                       UnitAttr:$round_scales_up, OptionalAttr<F32Attr>:$min_scale);
  let results = (outs QuantExt_Words:$codes, QuantExt_Scales:$scales,
                      Optional<QuantExt_Zeros>:$zeros);
  let assemblyFormat = [{
    $input (`global` `(` $global^ `:` type($global) `)`)? `format` `(` $format `)`
    (`ties` $ties^)? (`round_scales_up` $round_scales_up^)?
    (`min_scale` $min_scale^)? attr-dict
    `:` type($input) `->` type($codes) `,` type($scales) (`,` type($zeros)^)?
  }];
}

def QuantExt_GlobalScaleOp : QuantExt_Op<"global_scale", [Pure]> {
  let summary = "The global scale with which block scales use their whole range";
  let description = [{
    `max(amax / (largest code * largest scale), 1e-12)`, or its reciprocal if the
    format divides. `amax` is that of the finite values, so that a NaN or an
    infinity spoils no block but its own.

    ```mlir
    %g = quant_ext.global_scale %x format(#nvfp4) : tensor<?x64xf16> -> tensor<f32>
    ```
  }];
  let arguments = (ins QuantExt_Floats:$input, QuantExt_FormatAttr:$format);
  let results = (outs 0DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $input `format` `(` $format `)` attr-dict `:` type($input) `->` type($result)
  }];
}

def QuantExt_SwizzleScalesOp : QuantExt_Op<"swizzle_scales", [
    Pure, SameOperandsAndResultElementType]> {
  let summary = "Lays out 8-bit scales as other libraries' kernels take them";
  let description = [{
    | Layout | Scale `(r, c)` goes to |
    |---|---|
    | `tiles` | `[r / 128, c / 4, r % 32 * 16 + r / 32 % 4 * 4 + c % 4]` |
    | `columns` | `[c / 4, r / 4, r % 4 * 4 + c % 4]` |

    All other bytes are 0.

    ```mlir
    %tiles = quant_ext.swizzle_scales tiles %scales
        : tensor<?x10xf8E4M3FN> -> tensor<?x3x512xf8E4M3FN>
    ```
  }];
  let arguments = (ins 2DTensorOf<[QuantExt_Bytes]>:$scales, QuantExt_SwizzleAttr:$layout);
  let results = (outs 3DTensorOf<[QuantExt_Bytes]>:$result);
  let assemblyFormat = "$layout $scales attr-dict `:` type($scales) `->` type($result)";
  let extraClassDeclaration = [{
    /// The rows that share the result's last axis, with four columns.
    int64_t getTileRows() { return getLayout() == Swizzle::Tiles ? 128 : 4; }
  }];
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_FORMATOPS_TD
