// RUN: quant-compile %s --report | FileCheck %s --implicit-check-not='{{spilled bytes: [1-9]}}'

// At few rows the gate, the up projection, SwiGLU and the quantization of the result are one
// kernel. With more, the quantization follows as a kernel of its own.

// CHECK: @f{{$}}
// CHECK-NEXT: matmul_1024x8192_stream1, rows 1 to 1
// CHECK-NOT: general
// CHECK: epilogue = true
// CHECK-NOT: general
// CHECK: matmul_1024x8192_tile{{[0-9]+}}, rows 17 to
// CHECK: general{{.*}}, rows 17 to

#int4 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_offset = 8>
#mxfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 32], scale = f8E8M0FNU>
!both = tensor<?x8192xf16>
!half = tensor<?x4096xf16>

func.func @f(%x: tensor<?x1024xf16>, %codes: tensor<128x8192xi32>, %scales: tensor<8x8192xf16>)
    -> (tensor<?x2048xi8>, tensor<?x128xf8E8M0FNU>) {
  %w = quant_ext.dequantize %codes, %scales format(#int4)
      : tensor<128x8192xi32>, tensor<8x8192xf16> -> tensor<1024x8192xf16>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x1024xf16>
  %empty = tensor.empty(%rows) : !both
  %y = quant_ext.matmul ins(%x, %w : tensor<?x1024xf16>, tensor<1024x8192xf16>) outs(%empty : !both) -> !both
  %gate = tensor.extract_slice %y[0, 0] [%rows, 4096] [1, 1] : !both to !half
  %up = tensor.extract_slice %y[0, 4096] [%rows, 4096] [1, 1] : !both to !half
  %hidden = quant_ext.gate silu %gate, %up : !half, !half -> !half
  %q, %s = quant_ext.quantize %hidden format(#mxfp4) : !half -> tensor<?x2048xi8>, tensor<?x128xf8E8M0FNU>
  return %q, %s : tensor<?x2048xi8>, tensor<?x128xf8E8M0FNU>
}
