// RUN: quant-opt %s --quant-decode-once --split-input-file --verify-diagnostics | FileCheck %s

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

// Both weights are decoded before the launch that the two matmuls share.
// CHECK-LABEL: func @marked
// CHECK-COUNT-2: linalg.generic {{.*}} outs(%{{.+}} : tensor<8x4x1024xi32>)
// CHECK: quant_ext.fused_matmul <code = f16, group = 128>
// CHECK-NOT: decode_once
// CHECK-NOT: linalg.generic
// CHECK: quant_ext.fused_matmul <code = f16, group = 128>
// CHECK: quant_ext.fused_matmul <code = ui4, {{.*}} ins(%arg0, %arg1
func.func @marked(%x: tensor<?x1024xf16>, %w: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %0 = quant_ext.fused_matmul #record {quant_ext.decode_once}
      ins(%x, %w : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  %1 = quant_ext.fused_matmul #record {quant_ext.decode_once}
      ins(%x, %w : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%0 : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  %2 = quant_ext.fused_matmul #record
      ins(%x, %w : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%1 : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %2 : tensor<?x64xf32>
}

// -----

func.func @buffers(%x: memref<8x128xf16>, %w: memref<1x4x268xi32>, %y: memref<8x64xf32>) {
  // expected-error @+1 {{expected a tensor of f16 or bf16 as the input}}
  quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> {quant_ext.decode_once}
      ins(%x, %w : memref<8x128xf16>, memref<1x4x268xi32>) maps [] outs(%y : memref<8x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}
