// What users put around a quantized matmul compiles for the GPU too.

// RUN: quant-compile %s --report 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=remark

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_offset = 8>
#each = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
!x = tensor<8x128xf16>
!codes = tensor<16x128xi32>
!scales = tensor<1x128xf16>

func.func private @layer(%x: !x, %codes: !codes, %scales: !scales) -> !x {
  %w = quant_ext.dequantize %codes, %scales format(#format) : !codes, !scales -> tensor<128x128xf16>
  %empty = tensor.empty() : !x
  %y = quant_ext.matmul ins(%x, %w : !x, tensor<128x128xf16>) outs(%empty : !x) -> !x
  return %y : !x
}

// Reshapes cost no kernel on the way in.
// CHECK-LABEL: @reshapes{{$}}
// CHECK-NEXT: matmul_128x128
func.func @reshapes(%batch: tensor<2x4x128xf16>, %codes: !codes, %scales: !scales) -> tensor<8x2x64xf16> {
  %x = tensor.collapse_shape %batch [[0, 1], [2]] : tensor<2x4x128xf16> into !x
  %y = call @layer(%x, %codes, %scales) : (!x, !codes, !scales) -> !x
  %heads = tensor.expand_shape %y [[0], [1, 2]] output_shape [8, 2, 64] : !x into tensor<8x2x64xf16>
  return %heads : tensor<8x2x64xf16>
}

// CHECK-LABEL: @slices{{$}}
// CHECK: matmul_128x128
func.func @slices(%wide: tensor<8x256xf16>, %codes: !codes, %scales: !scales) -> tensor<8x64xf16> {
  %x = tensor.extract_slice %wide[0, 128] [8, 128] [1, 1] : tensor<8x256xf16> to !x
  %y = call @layer(%x, %codes, %scales) : (!x, !codes, !scales) -> !x
  %half = tensor.extract_slice %y[0, 64] [8, 64] [1, 1] : !x to tensor<8x64xf16>
  return %half : tensor<8x64xf16>
}

// CHECK-LABEL: @constant_weights, once for its weights
// CHECK: @constant_weights{{$}}
// CHECK-NEXT: matmul_128x128
func.func @constant_weights(%x: !x) -> (!x, !x) {
  %codes = arith.constant dense<0x12345678> : !codes
  %scales = arith.constant dense<0.125> : !scales
  %y = call @layer(%x, %codes, %scales) : (!x, !codes, !scales) -> !x
  return %y, %y : !x, !x
}

// CHECK-LABEL: @dense{{$}}
// CHECK-NEXT: general
func.func @dense(%x: tensor<?x64xf32>, %w: tensor<64x64xf32>) -> tensor<?x64xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x64xf32>) outs(%x : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// CHECK-LABEL: @norm{{$}}
// CHECK-NEXT: general
func.func @norm(%x: tensor<?x64xbf16>, %epsilon: tensor<?xbf16>) -> tensor<?x64xbf16> {
  %squares = arith.mulf %x, %x : tensor<?x64xbf16>
  %sums = linalg.reduce {arith.addf} ins(%squares : tensor<?x64xbf16>) outs(%epsilon : tensor<?xbf16>) dimensions = [1]
  %y = linalg.generic {indexing_maps = [#row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%sums : tensor<?xbf16>) outs(%x : tensor<?x64xbf16>) {
  ^bb0(%sum: bf16, %value: bf16):
    %factor = math.rsqrt %sum : bf16
    %scaled = arith.mulf %value, %factor : bf16
    linalg.yield %scaled : bf16
  } -> tensor<?x64xbf16>
  return %y : tensor<?x64xbf16>
}
