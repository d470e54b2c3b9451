// RUN: quant-opt %s --quant-pack-sub-bytes --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @lines
// CHECK-SAME: (%[[BYTES:.+]]: tensor<?x2x16xi8>) -> tensor<?x2x16xi8>
// CHECK: %[[WORDS:.+]] = tensor.collapse_shape %[[BYTES]] {{.*}} into tensor<?x32xi8>
// CHECK: quant_ext.unpack %[[WORDS]] bits 4 packing <axis = 1> : {{.*}} -> tensor<?x64xi4>
// CHECK: quant_ext.pack
func.func @lines(%x: tensor<?x2x32xf4E2M1FN>) -> tensor<?x2x32xf4E2M1FN> {
  return %x : tensor<?x2x32xf4E2M1FN>
}

// -----

// CHECK-LABEL: func @quantized
// CHECK-SAME: (%[[BYTES:.+]]: tensor<4xi8>)
// CHECK: quant.scast %[[BYTES]]
func.func @quantized(%x: tensor<4x!quant.uniform<i8:f32, 0.5>>) -> tensor<4xf32> {
  %0 = quant.dcast %x : tensor<4x!quant.uniform<i8:f32, 0.5>> to tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @constant
// CHECK: arith.constant dense<[33, 67, 101]> : tensor<3xi8>
func.func @constant() -> tensor<2x3xf32> {
  %codes = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi4>
  %0 = arith.uitofp %codes : tensor<2x3xi4> to tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// -----

// expected-error @+1 {{expected sub-byte elements in a static shape, or in a static last dimension that fills whole bytes}}
func.func @broken_bytes(%x: tensor<?x3xi4>) {
  return
}

// -----

func.func @no_scale(%x: tensor<4x!quant.any<i8:f32>>) -> tensor<4xf32> {
  // expected-error @+1 {{expected a !quant.uniform, got '!quant.any<i8:f32>'}}
  %0 = quant.dcast %x : tensor<4x!quant.any<i8:f32>> to tensor<4xf32>
  return %0 : tensor<4xf32>
}
