// RUN: quant-opt %s --inline --resolve-shaped-type-result-dims --canonicalize | FileCheck %s

#mxfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 32], scale = f8E8M0FNU>

func.func private @front(%x: tensor<?x64xf16>, %weight: tensor<64xf16>) -> tensor<?x64xf16> {
  %normal = quant_ext.rms_norm %x, %weight epsilon 1.0e-5 : tensor<?x64xf16>, tensor<64xf16>
  %rotated = quant_ext.rotate_hadamard %normal block 32 : tensor<?x64xf16>
  %0 = quant_ext.gate silu %x, %rotated : tensor<?x64xf16>, tensor<?x64xf16> -> tensor<?x64xf16>
  return %0 : tensor<?x64xf16>
}

// Once the call is inlined, no op is needed for its shape.
// CHECK-LABEL: func @sizes
// CHECK-SAME: (%[[X:[^:]+]]:
// CHECK-NOT: {{quant_ext|call}}
// CHECK: %[[C128:.+]] = arith.constant 128
// CHECK: %[[ROWS:.+]] = tensor.dim %[[X]]
// CHECK-NOT: {{quant_ext|call}}
// CHECK: %[[TILES:.+]] = arith.ceildivui %{{.+}}, %[[C128]]
// CHECK: return %[[ROWS]], %[[TILES]]
func.func @sizes(%x: tensor<?x64xf16>, %weight: tensor<64xf16>) -> (index, index) {
  %y = call @front(%x, %weight) : (tensor<?x64xf16>, tensor<64xf16>) -> tensor<?x64xf16>
  %codes, %scales = quant_ext.quantize %y format(#mxfp4) : tensor<?x64xf16> -> tensor<?x32xi8>, tensor<?x2xi8>
  %back = quant_ext.dequantize %codes, %scales format(#mxfp4) : tensor<?x32xi8>, tensor<?x2xi8> -> tensor<?x64xf16>
  %swizzled = quant_ext.swizzle_scales tiles %scales : tensor<?x2xi8> -> tensor<?x1x512xi8>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %back, %c0 : tensor<?x64xf16>
  %tiles = tensor.dim %swizzled, %c0 : tensor<?x1x512xi8>
  return %rows, %tiles : index, index
}
