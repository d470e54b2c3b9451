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

// expected-error @+1 {{scales, got 'f64'}}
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

// expected-error @+1 {{expected fragment scaling in the tile family}}
#schedule = #quant_ext.schedule<family = tile, rows = 8, records = 1, warps_n = 4, scaling = sum>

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
  // expected-error @+1 {{expected result elements of at least 4 bits, got 'i2'}}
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
  // expected-error @+1 {{expected a weight with elements, got 0x4}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<0x4xi32> -> tensor<0x4xi8>
  return
}

// -----

func.func @f(%words: tensor<2x4xi32>) {
  // expected-error @+1 {{expected an order of 8 lanes for the words, got 2}}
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
  // expected-error @+1 {{must be statically shaped}}
  %0 = quant_ext.dequantize %codes, %scales format(#format)
      : tensor<32x16xi32>, tensor<2x16xf16> -> tensor<?x16xf16>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected codes of shape 2x256, got 32x16}}
  %0 = quant_ext.repack transposed 256 by 16 %codes, %scales format(#format) record(<code = ui4, group = 128, scale = f16, zero = 0>)
      : tensor<32x16xi32>, tensor<2x16xf16> -> tensor<2x1x264xi32>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected records that hold}}
  %0 = quant_ext.repack 256 by 16 %codes, %scales format(#format) record(<code = ui4, group = 64, scale = f16, zero = 0>)
      : tensor<32x16xi32>, tensor<2x16xf16> -> tensor<2x1x272xi32>
  return
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
func.func @f(%codes: tensor<32x16xi32>, %scales: tensor<2x16xf16>) {
  // expected-error @+1 {{expected records of shape 2x1x264, got 1x2x264}}
  %0 = quant_ext.repack 256 by 16 %codes, %scales format(#format) record(<code = ui4, group = 128, scale = f16, zero = 0>)
      : tensor<32x16xi32>, tensor<2x16xf16> -> tensor<1x2x264xi32>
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
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x96xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x?xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected K to be a static multiple of 64, got ?}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x?xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<5x64xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected input of shape 4x64, got 5x64}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<5x64xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x264xi32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected records of shape 1x1x268, got 1x1x264}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x264xi32>)
      maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<16xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected 1 maps, got 0}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<16xf32>) maps [] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<16xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected a projection of (row, column), got affine_map<(d0, d1) -> (d0 + d1)>}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<16xf32>) maps [affine_map<(m, n) -> (m + n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<4xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected extra of shape 16, got 4}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<4xf32>) maps [affine_map<(m, n) -> (n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<*xf32>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected extra of shape 16, got no rank}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<*xf32>) maps [affine_map<(m, n) -> (n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %e: tensor<16xf16>, %y: tensor<4x16xf32>) {
  // expected-error @+1 {{expected epilogue arguments ('f32', 'f16'), got ('f32', 'f32')}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      extras(%e : tensor<16xf16>) maps [affine_map<(m, n) -> (n)>] outs(%y : tensor<4x16xf32>) {
  ^bb0(%sum: f32, %extra: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf16>, %r: tensor<1x1x268xi32>, %y: tensor<4x16xf16>) {
  // expected-error @+1 {{expected the epilogue to yield 'f16'}}
  %0 = quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(%x, %r : tensor<4x64xf16>, tensor<1x1x268xi32>)
      maps [] outs(%y : tensor<4x16xf16>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<4x16xf16>
  return
}
