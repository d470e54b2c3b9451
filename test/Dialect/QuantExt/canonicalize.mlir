// RUN: quant-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @repacked
// CHECK-SAME: (%[[WORDS:.+]]: tensor<2x4xi8>)
// CHECK: %[[CLEARED:.+]] = quant_ext.pack
// CHECK: return %[[WORDS]], %[[CLEARED]]
func.func @repacked(%words: tensor<2x4xi8>) -> (tensor<2x4xi8>, tensor<2x4xi8>) {
  %all = quant_ext.unpack %words bits 4 packing <axis = 1> : tensor<2x4xi8> -> tensor<2x8xi8>
  %0 = quant_ext.pack %all bits 4 packing <axis = 1> : tensor<2x8xi8> -> tensor<2x4xi8>
  %some = quant_ext.unpack %words bits 4 packing <axis = 1> : tensor<2x4xi8> -> tensor<2x7xi8>
  %1 = quant_ext.pack %some bits 4 packing <axis = 1> : tensor<2x7xi8> -> tensor<2x4xi8>
  return %0, %1 : tensor<2x4xi8>, tensor<2x4xi8>
}

// CHECK-LABEL: func @unpacked
// CHECK-SAME: (%[[NARROW:.+]]: tensor<2x8xi4>,
// CHECK: %[[MASKED:.+]] = quant_ext.unpack
// CHECK: return %[[NARROW]], %[[MASKED]]
func.func @unpacked(%narrow: tensor<2x8xi4>, %wide: tensor<2x8xi8>) -> (tensor<2x8xi4>, tensor<2x8xi8>) {
  %a = quant_ext.pack %narrow bits 4 packing <axis = 1> : tensor<2x8xi4> -> tensor<2x4xi8>
  %0 = quant_ext.unpack %a bits 4 packing <axis = 1> : tensor<2x4xi8> -> tensor<2x8xi4>
  %b = quant_ext.pack %wide bits 4 packing <axis = 1> : tensor<2x8xi8> -> tensor<2x4xi8>
  %1 = quant_ext.unpack %b bits 4 packing <axis = 1> : tensor<2x4xi8> -> tensor<2x8xi8>
  return %0, %1 : tensor<2x8xi4>, tensor<2x8xi8>
}

#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN,
                           global = multiply>

// CHECK-LABEL: func @identities
// CHECK-NEXT: %[[W:.+]] = quant_ext.dequantize %{{[a-z0-9]+}}, %{{[a-z0-9]+}} format({{.*}} scale = f8E4M3FN>)
// CHECK-NEXT: return %[[W]]
func.func @identities(%codes: tensor<2x8xi8>, %scales: tensor<2x1xi8>) -> tensor<2x16xf16> {
  %one = arith.constant dense<1.0> : tensor<f32>
  %w = quant_ext.dequantize %codes, %scales global(%one : tensor<f32>) format(#nvfp4)
      : tensor<2x8xi8>, tensor<2x1xi8> -> tensor<2x16xf16>
  %0 = quant_ext.rotate_hadamard %w block 1 : tensor<2x16xf16>
  return %0 : tensor<2x16xf16>
}

// A row count that one operand shows goes to both.
// CHECK-LABEL: func @matmul
// CHECK-SAME: (%[[X:[^:]+]]: {{[^%]+}}%[[W:[^:]+]]: {{[^%]+}}%[[Y:[^:]+]]:
// CHECK-NOT: linalg.fill
// CHECK: %[[INIT:.+]] = tensor.cast %[[Y]] : tensor<?x4xf16> to tensor<3x4xf16>
// CHECK-NEXT: quant_ext.matmul transposed ins(%[[X]], %[[W]] : {{.*}} outs(%[[INIT]] :
func.func @matmul(%x: tensor<3x8xf16>, %w: tensor<4x8xf16>, %y: tensor<?x4xf16>) -> tensor<?x4xf16> {
  %rows = tensor.cast %x : tensor<3x8xf16> to tensor<?x8xf16>
  %empty = tensor.empty() : tensor<8x4xf16>
  %turned = linalg.transpose ins(%w : tensor<4x8xf16>) outs(%empty : tensor<8x4xf16>) permutation = [1, 0]
  %zero = arith.constant 0.0 : f16
  %zeros = linalg.fill ins(%zero : f16) outs(%y : tensor<?x4xf16>) -> tensor<?x4xf16>
  %0 = quant_ext.matmul ins(%rows, %turned : tensor<?x8xf16>, tensor<8x4xf16>)
      outs(%zeros : tensor<?x4xf16>) -> tensor<?x4xf16>
  return %0 : tensor<?x4xf16>
}
