// RUN: quant-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected packing axis 0 or 1, got 2}}
#packing = #quant_ext.packing<axis = 2>

// -----

// expected-error @+1 {{expected the lane order to be a permutation, got [0, 2, 2, 1]}}
#packing = #quant_ext.packing<axis = 0, order = [0, 2, 2, 1]>

// -----

// expected-error @+1 {{got 'ui13'}}
#format = #quant_ext.format<code = ui13, packing = <axis = 0>, block = [128, 1], scale = f16>

// -----

// expected-error @+1 {{expected a block of two positive sizes, got [128]}}
#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128], scale = f16>

// -----

// expected-error @+1 {{expected a block of two positive sizes, got [-1, 1]}}
#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [-1, 1], scale = f16>

// -----

// expected-error @+1 {{expected a zero point below 16, got 16}}
#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_offset = 16>

// -----

// expected-error @+1 {{got 'ui13'}}
#record = #quant_ext.record<code = ui13, group = 128, scale = f16>

// -----

// expected-error @+1 {{expected a group of 16, 32, 64 or 128, got 48}}
#record = #quant_ext.record<code = ui4, group = 48, scale = f16>

// -----

// expected-error @+1 {{expected scales of f32, f16, bf16, f8E4M3FN or f8E8M0FNU, got 'f64'}}
#record = #quant_ext.record<code = ui4, group = 128, scale = f64>

// -----

// expected-error @+1 {{expected a zero point below 16, got 17}}
#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zero = 17>

// -----

// expected-error @+1 {{expected rows from 1 to 256, got 0}}
#schedule = #quant_ext.schedule<family = stream, rows = 0, records = 1, warps_n = 4, scaling = fragment>

// -----

// expected-error @+1 {{expected records from 1 to 8, got 9}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 9, warps_n = 4, scaling = fragment>

// -----

// expected-error @+1 {{expected warps_n from 1 to 28, got 0}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 0, scaling = fragment>

// -----

// expected-error @+1 {{expected warps_k from 1 to 28, got 0}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, warps_k = 0>

// -----

// expected-error @+1 {{expected split from 1 to 8, got 9}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, split = 9>

// -----

// expected-error @+1 {{expected occupancy from 1 to 4, got 0}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, occupancy = 0>

// -----

// expected-error @+1 {{expected blocks from 0 to 65536, got 65537}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, blocks = 65537>

// -----

// expected-error @+1 {{expected band from 1 to 64, got 0}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, band = 0>

// -----

// expected-error @+1 {{expected weight_stages from 0 to 32, got 33}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, weight_stages = 33>

// -----

// expected-error @+1 {{expected input_stages from 0 to 32, got 33}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, input_stages = 33>

// -----

// expected-error @+1 {{expected warps_n * warps_k from 1 to 28, got 32}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, warps_k = 8>

// -----

// expected-error @+1 {{expected rows to be a multiple of 8 or to divide 8, got 3}}
#schedule = #quant_ext.schedule<family = stream, rows = 3, records = 1, warps_n = 4, scaling = fragment>

// -----

// expected-error @+1 {{expected rows to be a multiple of 8, got 4}}
#schedule = #quant_ext.schedule<family = tile, rows = 4, records = 1, warps_n = 4, scaling = fragment>

// -----

// expected-error @+1 {{expected blocks to be a multiple of 2, got 5}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, split = 2, blocks = 5>

// -----

// expected-error @+1 {{expected warps_n to be a multiple of 4 in the tile family, got 2}}
#schedule = #quant_ext.schedule<family = tile, rows = 8, records = 1, warps_n = 2, scaling = fragment>

// -----

// expected-error @+1 {{expected the tile family, with a split and an occupancy of 1, for multicast or balanced}}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, multicast = true>

// -----

// expected-error @+1 {{expected an even number of blocks, and rows in sixteens, for multicast}}
#schedule = #quant_ext.schedule<family = tile, rows = 8, records = 1, warps_n = 4, scaling = fragment, multicast = true>

// -----

// expected-error @+1 {{expected blocks, and one warp along K, for balanced}}
#schedule = #quant_ext.schedule<family = tile, rows = 8, records = 1, warps_n = 4, scaling = fragment, balanced = true>

// -----

// expected-error @+1 {{expected for_bf16 only with codes of f4E2M1FN}}
#record = #quant_ext.record<code = ui4, group = 128, for_bf16 = true>

// -----

func.func @f(%x: tensor<8x128xf8E4M3FN>, %w: tensor<1x1x512xi32>, %y: tensor<8x16xf32>) {
  // expected-error @+1 {{expected whole records whose codes suit the 8-bit input}}
  %0 = quant_ext.fused_matmul <code = ui8, group = 128, zero = 128> ins(%x, %w : tensor<8x128xf8E4M3FN>, tensor<1x1x512xi32>)
      maps [] outs(%y : tensor<8x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<8x16xf32>
  return
}

// -----

func.func @f(%x: tensor<8x128xbf16>, %w: tensor<1x1x256xi32>, %y: tensor<8x16xf32>) {
  // expected-error @+1 {{expected records that are for_bf16 only with an input of that type}}
  %0 = quant_ext.fused_matmul <code = f4E2M1FN, group = 128> ins(%x, %w : tensor<8x128xbf16>, tensor<1x1x256xi32>)
      maps [] outs(%y : tensor<8x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<8x16xf32>
  return
}

// -----

func.func @f(%x: tensor<8x128xf16>, %w: tensor<1x1x256xi32>, %y: tensor<8x16xf32>, %s: tensor<8x1xf32>) {
  // expected-error @+1 {{expected input scales only with an 8-bit input}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128> ins(%x, %w : tensor<8x128xf16>, tensor<1x1x256xi32>)
      input_scales(%s : tensor<8x1xf32>) maps [] outs(%y : tensor<8x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<8x16xf32>
  return
}

// -----

// expected-error @+1 {{expected at least 2 input stages in the tile family, got 1}}
#schedule = #quant_ext.schedule<family = tile, rows = 8, records = 1, warps_n = 4, scaling = fragment, input_stages = 1>

// -----

func.func @f(%words: tensor<2x4xi32>) {
  // expected-error @+1 {{bits, got 13}}
  %0 = quant_ext.unpack %words bits 13 packing <axis = 0> : tensor<2x4xi32> -> tensor<4x4xi16>
  return
}

// -----

func.func @f(%words: tensor<2x4xi32>) {
  // expected-error @+1 {{expected codes in elements of at least 4 bits, got 'i2'}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<2x4xi32> -> tensor<16x4xi2>
  return
}

// -----

func.func @f(%words: tensor<2x4xi32>) {
  // expected-error @+1 {{expected words of shape 3x4, got 2x4}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<2x4xi32> -> tensor<17x4xi8>
  return
}

// -----

func.func @f(%words: tensor<0x4xi32>) {
  // expected-error @+1 {{expected elements, and no dynamic size but that of rows packed one by one, got 0x4}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<0x4xi32> -> tensor<0x4xi8>
  return
}

// -----

func.func @f(%words: tensor<2x4xi32>) {
  // expected-error @+1 {{got 2 lanes of 4}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0, order = [1, 0]> : tensor<2x4xi32> -> tensor<16x4xi8>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<31x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected codes of shape 32x16, got 31x16}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<31x16xi32>, tensor<2x16xf16> -> tensor<256x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<1x16xf16>) {
  // expected-error @+1 {{expected scales of shape 2x16, got 1x16}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<32x16xi32>, tensor<1x16xf16> -> tensor<256x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xbf16>) {
  // expected-error @+1 {{expected scales of 'f16', got 'bf16'}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<32x16xi32>, tensor<2x16xbf16> -> tensor<256x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>, %zeros: tensor<2x2xi32>) {
  // expected-error @+1 {{expected no zeros: the format stores none}}
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#format)
      : tensor<32x16xi32>, tensor<2x16xf16>, tensor<2x2xi32> -> tensor<256x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected zeros: the format stores them}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<32x16xi32>, tensor<2x16xf16> -> tensor<256x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>, %zeros: tensor<2x16xi32>) {
  // expected-error @+1 {{expected zeros of shape 2x2, got 2x16}}
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#format)
      : tensor<32x16xi32>, tensor<2x16xf16>, tensor<2x16xi32> -> tensor<256x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{rows packed one by one, got ?x16}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<32x16xi32>, tensor<2x16xf16> -> tensor<?x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected codes of shape 32x32, got 32x16}}
  %0 = quant_ext.repack 256 by 32 %codes : tensor<32x16xi32> scales(%scales : tensor<2x16xf16>)
      format(#format) record(<code = ui4, group = 128, scale = f16>) -> tensor<2x1x264xi32>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected records that hold}}
  %0 = quant_ext.repack 256 by 16 %codes : tensor<32x16xi32> scales(%scales : tensor<2x16xf16>)
      format(#format) record(<code = ui4, group = 64, scale = f16>) -> tensor<2x1x272xi32>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected records of shape 2x1x264, got 1x2x264}}
  %0 = quant_ext.repack 256 by 16 %codes : tensor<32x16xi32> scales(%scales : tensor<2x16xf16>)
      format(#format) record(<code = ui4, group = 128, scale = f16>) -> tensor<1x2x264xi32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf16>, %w: tensor<8x4xbf16>, %y: tensor<?x4xf16>) {
  // expected-error @+1 {{expected a weight of the input's type 'f16', got 'bf16'}}
  %0 = quant_ext.matmul ins(%x, %w : tensor<?x8xf16>, tensor<8x4xbf16>)
      outs(%y : tensor<?x4xf16>) -> tensor<?x4xf16>
  return
}

// -----

func.func @f(%x: tensor<?x9xf16>, %w: tensor<8x4xf16>, %y: tensor<?x4xf16>) {
  // expected-error @+1 {{expected input of shape ?x8, got ?x9}}
  %0 = quant_ext.matmul ins(%x, %w : tensor<?x9xf16>, tensor<8x4xf16>)
      outs(%y : tensor<?x4xf16>) -> tensor<?x4xf16>
  return
}

// -----

func.func @f(%x: tensor<?x8xf16>, %w: tensor<8x4xf16>, %y: tensor<?x4xf16>) {
  // expected-error @+1 {{expected input of shape ?x4, got ?x8}}
  %0 = quant_ext.matmul transposed ins(%x, %w : tensor<?x8xf16>, tensor<8x4xf16>)
      outs(%y : tensor<?x4xf16>) -> tensor<?x4xf16>
  return
}

// -----

func.func @f(%x: tensor<?x8xf16>, %w: tensor<8x4xf16>, %y: tensor<3x4xf16>) {
  // expected-error @+1 {{expected result of shape ?x4, got 3x4}}
  %0 = quant_ext.matmul ins(%x, %w : tensor<?x8xf16>, tensor<8x4xf16>)
      outs(%y : tensor<3x4xf16>) -> tensor<3x4xf16>
  return
}

// -----

func.func @f(%x: tensor<?x8xf16>, %w: tensor<8x4xf16>, %b: tensor<8xf16>, %y: tensor<?x4xf16>) {
  // expected-error @+1 {{expected bias of shape 4, got 8}}
  %0 = quant_ext.matmul ins(%x, %w : tensor<?x8xf16>, tensor<8x4xf16>)
      bias(%b : tensor<8xf16>) outs(%y : tensor<?x4xf16>) -> tensor<?x4xf16>
  return
}

// -----

func.func @f(%x: tensor<4x96xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected K to be a static multiple of 64, got 96}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x96xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x?xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected K to be a static multiple of 64, got ?}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x?xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<5x64xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected input of shape 4x64, got 5x64}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<5x64xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x264xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected records of shape 1x1x268, got 1x1x264}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x264xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<16xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected 1 maps, got 0}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<16xf32>) maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<16xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{share a third dimension, got affine_map<(d0, d1) -> (d0 + d1)>}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<16xf32>) maps [affine_map<(m, n) -> (m + n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<4xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected extra of shape 16, got 4}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<4xf32>) maps [affine_map<(m, n) -> (n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<*xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{for 'tensor<*xf32>'}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<*xf32>) maps [affine_map<(m, n) -> (n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<16xf16>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected region arguments ('f32', 'f16'), got ('f32', 'f32')}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<16xf16>) maps [affine_map<(m, n) -> (n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf16>) {
  // expected-error @+1 {{expected the region to yield 'f16'}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf16>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf16>
  return
}

// -----

// expected-error @+1 {{expected no zero points with codes of 'f4E2M1FN'}}
#attribute = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f16, zero_offset = 8>

// -----

// expected-error @+1 {{expected float zero points of f32, f16 or bf16, with no packing or offset}}
#attribute = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, zero_offset = 8, zero = f16>

// -----

// expected-error @+1 {{expected a block along one axis for a group index, got [16, 16]}}
#attribute = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [16, 16], scale = f16, groups = even>

// -----

// expected-error @+1 {{expected zeros of 'ui4' or a float type, got 'ui8'}}
#attribute = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui8>

// -----

// expected-error @+1 {{expected the stream family for a prologue}}
#attribute = #quant_ext.schedule<family = tile, rows = 8, records = 1, warps_n = 4, scaling = fragment, prologue = true>

// -----

// expected-error @+1 {{expected 128 rows, 2 records, 4 warps along N and a block for each tile in the panel family}}
#attribute = #quant_ext.schedule<family = panel, rows = 64, records = 2, warps_n = 4, scaling = fragment>

// -----

func.func @f(%codes: tensor<16x4xi8>) {
  // expected-error @+1 {{expected words of shape 2x4, got 3x4}}
  %0 = quant_ext.pack %codes bits 4 packing <axis = 0> : tensor<16x4xi8> -> tensor<3x4xi32>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16>
func.func @f(%codes: tensor<4x8xf8E4M3FN>, %scales: tensor<4x1xf16>) {
  // expected-error @+1 {{expected words or codes of 'ui4', got 'f8E4M3FN'}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<4x8xf8E4M3FN>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, groups = even>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>) {
  // expected-error @+1 {{expected groups: the format stores them}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>, %groups: tensor<16xi32>) {
  // expected-error @+1 {{expected no groups: the format stores none}}
  %0 = quant_ext.dequantize %codes, %scales groups(%groups : tensor<16xi32>) format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, groups = even>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>, %groups: tensor<4xi32>) {
  // expected-error @+1 {{expected groups of shape 16, got 4}}
  %0 = quant_ext.dequantize %codes, %scales groups(%groups : tensor<4xi32>) format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [2, 16], scale = f16>
func.func @f(%codes: tensor<?x8xi8>, %scales: tensor<?x1xf16>) {
  // expected-error @+1 {{expected blocks of 1 row with dynamic rows, got 2}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<?x8xi8>, tensor<?x1xf16> -> tensor<?x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, zero = f16>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>, %zeros: tensor<4x1xf32>) {
  // expected-error @+1 {{expected zeros of 'f16', got 'f32'}}
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16>, tensor<4x1xf32> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, zero_packing = <axis = 0>>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>, %zeros: tensor<4x1xf16>) {
  // expected-error @+1 {{expected zeros in words, got 'f16'}}
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, global = multiply>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>) {
  // expected-error @+1 {{expected a global scale: the format has one}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>, %global: tensor<f32>) {
  // expected-error @+1 {{expected no global scale: the format has none}}
  %0 = quant_ext.dequantize %codes, %scales global(%global : tensor<f32>) format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, global = multiply>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xf16>, %global: tensor<2xf32>) {
  // expected-error @+1 {{expected global scale of shape 1, got 2}}
  %0 = quant_ext.dequantize %codes, %scales global(%global : tensor<2xf32>) format(#format)
      : tensor<4x8xi8>, tensor<4x1xf16> -> tensor<4x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16, groups = even>
func.func @f(%x: tensor<?x16xf16>) {
  // expected-error @+1 {{expected a format without a group index}}
  %0, %1 = quant_ext.quantize %x format(#format) : tensor<?x16xf16> -> tensor<?x8xi8>, tensor<?x1xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16>
func.func @f(%x: tensor<?x16xf16>) {
  // expected-error @+1 {{expected scales of f8E8M0FNU to round up, got 'f16'}}
  %0, %1 = quant_ext.quantize %x format(#format) round_scales_up : tensor<?x16xf16> -> tensor<?x8xi8>, tensor<?x1xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 16], scale = f16>
func.func @f(%x: tensor<?x16xf16>) {
  // expected-error @+1 {{expected scales of shape ?x1, got ?x2}}
  %0, %1 = quant_ext.quantize %x format(#format) : tensor<?x16xf16> -> tensor<?x8xi8>, tensor<?x2xf16>
  return
}

// -----

#format = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN>
func.func @f(%x: tensor<?x16xf16>) {
  // expected-error @+1 {{expected a format with float codes, scales of f8E4M3FN and a global scale}}
  %0 = quant_ext.global_scale %x format(#format) : tensor<?x16xf16> -> tensor<f32>
  return
}

// -----

func.func @f(%scales: tensor<4x?xi8>) {
  // expected-error @+1 {{expected rows, and a static number of columns, got 4x?}}
  %0 = quant_ext.swizzle_scales tiles %scales : tensor<4x?xi8> -> tensor<1x?x512xi8>
  return
}

// -----

func.func @f(%scales: tensor<129x5xi8>) {
  // expected-error @+1 {{expected result of shape 2x2x512, got 1x2x512}}
  %0 = quant_ext.swizzle_scales tiles %scales : tensor<129x5xi8> -> tensor<1x2x512xi8>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %pairs: tensor<2x16xi16>, %angles: tensor<2x8xf16>, %scales: tensor<1x16xf16>) {
  // expected-error @+1 {{expected groups of an even size, got 1}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 1
      : tensor<?x16xf16>, tensor<2x16xi16>, tensor<2x8xf16>, tensor<1x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %pairs: tensor<2x16xi16>, %angles: tensor<2x8xf16>, %scales: tensor<1x16xf16>) {
  // expected-error @+1 {{expected a static width that is a multiple of 6, got 16}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 6
      : tensor<?x16xf16>, tensor<2x16xi16>, tensor<2x8xf16>, tensor<1x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %pairs: tensor<2x8xi16>, %angles: tensor<2x8xf16>, %scales: tensor<1x16xf16>) {
  // expected-error @+1 {{expected pairs of shape 2x16, got 2x8}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 8
      : tensor<?x16xf16>, tensor<2x8xi16>, tensor<2x8xf16>, tensor<1x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %pairs: tensor<2x16xi16>, %angles: tensor<2x16xf16>, %scales: tensor<1x16xf16>) {
  // expected-error @+1 {{expected angles of shape 2x8, got 2x16}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 8
      : tensor<?x16xf16>, tensor<2x16xi16>, tensor<2x16xf16>, tensor<1x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %pairs: tensor<2x16xi16>, %angles: tensor<2x8xf16>, %scales: tensor<1x8xf16>) {
  // expected-error @+1 {{expected scales of shape 1x16, got 1x8}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 8
      : tensor<?x16xf16>, tensor<2x16xi16>, tensor<2x8xf16>, tensor<1x8xf16>
  return
}

// -----

func.func @f(%x: tensor<?x44xf16>) {
  // expected-error @+1 {{expected a block that has a Hadamard matrix}}
  %0 = quant_ext.rotate_hadamard %x block 44 : tensor<?x44xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>) {
  // expected-error @+1 {{expected a static width that is a multiple of 32, got 16}}
  %0 = quant_ext.rotate_hadamard %x block 32 : tensor<?x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>) {
  // expected-error @+1 {{expected a positive limit, got 0.0}}
  %0 = quant_ext.gate silu %x, %x limit 0.0 : tensor<?x16xf16>, tensor<?x16xf16> -> tensor<?x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %two: tensor<?x2xf16>) {
  // expected-error @+1 {{expected value of shape ?x16, got ?x2}}
  %0 = quant_ext.gate silu %x, %two : tensor<?x16xf16>, tensor<?x2xf16> -> tensor<?x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %two: tensor<?x2xf16>) {
  // expected-error @+1 {{expected gate of shape ?x16, got ?x2}}
  %0 = quant_ext.gate silu %two, %x : tensor<?x2xf16>, tensor<?x16xf16> -> tensor<?x16xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16xf16>, %w: tensor<8xf16>) {
  // expected-error @+1 {{expected weight of shape 16, got 8}}
  %0 = quant_ext.rms_norm %x, %w epsilon 1.0e-5 : tensor<?x16xf16>, tensor<8xf16>
  return
}

// -----

func.func @f(%groups: tensor<0xi32>) {
  // expected-error @+1 {{expected a static number of rows, got 0}}
  %0 = quant_ext.sort_groups %groups count 2 alignment 16 : tensor<0xi32> -> tensor<64xi32>
  return
}

// -----

func.func @f(%groups: tensor<64xi32>) {
  // expected-error @+1 {{expected room for 94 rows, got 64}}
  %0 = quant_ext.sort_groups %groups count 2 alignment 16 : tensor<64xi32> -> tensor<64xi32>
  return
}

// -----

func.func @f(%w: tensor<128x16xi16>) {
  // expected-error @+1 {{expected a format, or nothing but f16 or bf16}}
  %0 = quant_ext.repack 128 by 16 %w : tensor<128x16xi16> record(<code = f16, group = 128>) -> tensor<1x1x1024xi32>
  return
}

// -----

func.func @f(%w: tensor<16x128xf16>) {
  // expected-error @+1 {{expected weight of shape 128x16, got 16x128}}
  %0 = quant_ext.repack 128 by 16 %w : tensor<16x128xf16> record(<code = f16, group = 128>) -> tensor<1x1x1024xi32>
  return
}

// -----

func.func @f(%w: tensor<128x16xf16>, %order: tensor<128xi32>) {
  // expected-error @+1 {{expected scales if the records hold them, and an order if there are groups}}
  %0 = quant_ext.repack 128 by 16 %w : tensor<128x16xf16> order(%order : tensor<128xi32>)
      record(<code = f16, group = 128>) -> tensor<1x1x1024xi32>
  return
}

// -----

func.func @f(%r: tensor<1x1x1024xi32>) {
  // expected-error @+1 {{expected source of shape 1x2x1024, got 1x1x1024}}
  %0 = quant_ext.pair_records %r[0], %r[9] columns 8 record(<code = f16, group = 128>)
      : tensor<1x1x1024xi32>, tensor<1x1x1024xi32> -> tensor<1x1x1024xi32>
  return
}

// -----

func.func @f(%r: tensor<1x1x1024xi32>) {
  // expected-error @+1 {{expected records of shape 1x2x1024, got 1x1x1024}}
  %0 = quant_ext.pair_records %r[0], %r[0] columns 16 record(<code = f16, group = 128>)
      : tensor<1x1x1024xi32>, tensor<1x1x1024xi32> -> tensor<1x1x1024xi32>
  return
}

// -----

#format = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xi8>) {
  // expected-error @+1 {{expected NVFP4 or MXFP4 with blocks along K}}
  %0 = quant_ext.repack_panels 4x16 %codes, %scales format(#format)
      : tensor<4x8xi8>, tensor<4x1xi8> -> tensor<1x1x2304xi32>
  return
}

// -----

#format = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN>
func.func @f(%codes: tensor<4x8xi8>, %scales: tensor<4x1xi8>) {
  // expected-error @+1 {{expected panels of shape 1x1x2304, got 1x1x288}}
  %0 = quant_ext.repack_panels transposed 4x16 %codes, %scales format(#format)
      : tensor<4x8xi8>, tensor<4x1xi8> -> tensor<1x1x288xi32>
  return
}

// -----

func.func @f(%x: memref<4x128xf16>, %r: memref<1x1x1024xi32>, %y: memref<4x16xf32>) {
  // expected-error @+1 {{expected one variant, and an input of i32 only in panels}}
  quant_ext.fused_matmul paired diagonal <code = f16, group = 128> ins(%x, %r : memref<4x128xf16>, memref<1x1x1024xi32>)
      maps [] outs(%y : memref<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: memref<4x128xf16>, %r: memref<1x1x1024xi32>, %y: memref<4x16xf32>) {
  // expected-error @+1 {{expected records of shape 1x2x1024, got 1x1x1024}}
  quant_ext.fused_matmul paired <code = f16, group = 128> ins(%x, %r : memref<4x128xf16>, memref<1x1x1024xi32>)
      maps [] outs(%y : memref<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: memref<4x128xf16>, %r: memref<1x1x1024xi32>, %y: memref<4x16xf32>, %e: memref<?xf16>) {
  // expected-error @+1 {{expected a static third dimension, got ?}}
  quant_ext.fused_matmul <code = f16, group = 128> ins(%x, %r : memref<4x128xf16>, memref<1x1x1024xi32>)
      extras(%e, %e : memref<?xf16>, memref<?xf16>)
      maps [affine_map<(m, n, r) -> (r)>, affine_map<(m, n, r) -> (r)>] outs(%y : memref<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{expected segments for several results}}
  quant_ext.fused_generic ins(%x : memref<4xf32>) outs(%x, %x : memref<4xf32>, memref<4xf32>) {
  ^bb0(%in: tensor<4xf32>):
    quant_ext.yield %in, %in : tensor<4xf32>, tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{got ('tensor<5xf32>')}}
  quant_ext.fused_generic ins(%x : memref<4xf32>) outs(%x : memref<4xf32>) {
  ^bb0(%in: tensor<5xf32>):
    quant_ext.yield %in : tensor<5xf32>
  }
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{expected the region to yield 'tensor<4xf32>'}}
  quant_ext.fused_generic ins(%x : memref<4xf32>) outs(%x : memref<4xf32>) {
  ^bb0(%in: tensor<4xf32>):
    quant_ext.yield %in, %in : tensor<4xf32>, tensor<4xf32>
  }
  return
}
