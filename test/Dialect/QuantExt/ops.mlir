// RUN: quant-opt %s --mlir-print-local-scope | quant-opt --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --emit-bytecode | quant-opt --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --mlir-print-op-generic | quant-opt --mlir-print-local-scope | FileCheck %s

#gptq_v1 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                             zero_packing = <axis = 1>, zero_offset = 1>
#symmetric = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 64], scale = bf16, zero_offset = 8>
#record = #quant_ext.record<code = ui4, group = 128, scale = f16>
#schedule = #quant_ext.schedule<family = tile, rows = 32, records = 2, warps_n = 4, warps_k = 2, split = 2,
    scaling = fragment, occupancy = 2, blocks = 6, band = 4, weight_stages = 3, input_stages = 5>

// CHECK-LABEL: func @unpack
func.func @unpack(%words: tensor<16x64xi32>, %bytes: tensor<3x2xi8>) {
  // CHECK: quant_ext.unpack %{{.+}} bits 4 packing <axis = 0> : tensor<16x64xi32> -> tensor<128x64xi8>
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<16x64xi32> -> tensor<128x64xi8>
  // The last word is partly used.
  // CHECK: bits 2 packing <axis = 1, order = [0, 2, 1, 3]> : tensor<3x2xi8> -> tensor<3x5xi2>
  %1 = quant_ext.unpack %bytes bits 2 packing <axis = 1, order = [0, 2, 1, 3]> : tensor<3x2xi8> -> tensor<3x5xi2>
  return
}

// The last group is short.
// CHECK-LABEL: func @stored_zeros
// CHECK-SAME: (%[[CODES:.+]]: tensor<25x9xi32>, %[[SCALES:.+]]: tensor<2x9xf16>, %[[ZEROS:.+]]: tensor<2x2xi32>)
func.func @stored_zeros(%codes: tensor<25x9xi32>, %scales: tensor<2x9xf16>, %zeros: tensor<2x2xi32>) {
  // CHECK: quant_ext.dequantize %[[CODES]], %[[SCALES]], %[[ZEROS]]
  // CHECK-SAME: <code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>, zero_offset = 1>
  // CHECK-SAME: -> tensor<200x9xbf16>
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#gptq_v1)
      : tensor<25x9xi32>, tensor<2x9xf16>, tensor<2x2xi32> -> tensor<200x9xbf16>
  // CHECK: quant_ext.repack 200 by 9 %[[CODES]], %[[SCALES]], %[[ZEROS]]
  // CHECK-SAME: record(<code = ui4, group = 128, scale = f16>)
  %1 = quant_ext.repack 200 by 9 %codes, %scales, %zeros format(#gptq_v1) record(#record)
      : tensor<25x9xi32>, tensor<2x9xf16>, tensor<2x2xi32> -> tensor<2x1x268xi32>
  return
}

// CHECK-LABEL: func @constant_zero
// CHECK-SAME: (%[[CODES:.+]]: tensor<32x16xi32>, %[[SCALES:.+]]: tensor<32x2xbf16>)
func.func @constant_zero(%codes: tensor<32x16xi32>, %scales: tensor<32x2xbf16>) {
  // CHECK: quant_ext.dequantize %[[CODES]], %[[SCALES]] format({{.*}} scale = bf16, zero_offset = 8>)
  %0 = quant_ext.dequantize %codes, %scales format(#symmetric)
      : tensor<32x16xi32>, tensor<32x2xbf16> -> tensor<32x128xf32>
  // CHECK: quant_ext.repack transposed 128 by 32 %[[CODES]], %[[SCALES]]
  // CHECK-SAME: record(<code = ui4, group = 64, scale = bf16, zero = 8>)
  %1 = quant_ext.repack transposed 128 by 32 %codes, %scales format(#symmetric)
      record(<code = ui4, group = 64, scale = bf16, zero = 8>)
      : tensor<32x16xi32>, tensor<32x2xbf16> -> tensor<1x2x272xi32>
  return
}

// CHECK-LABEL: func @matmul
// CHECK-SAME: (%[[X:.+]]: tensor<?x8xf16>, %[[W:.+]]: tensor<8x8xf16>, %[[BIAS:.+]]: tensor<8xf32>)
func.func @matmul(%x: tensor<?x8xf16>, %w: tensor<8x8xf16>, %bias: tensor<8xf32>) {
  // CHECK: quant_ext.matmul ins(%[[X]], %[[W]] : tensor<?x8xf16>, tensor<8x8xf16>) outs(%[[X]] :
  %0 = quant_ext.matmul ins(%x, %w : tensor<?x8xf16>, tensor<8x8xf16>) outs(%x : tensor<?x8xf16>) -> tensor<?x8xf16>
  // CHECK: quant_ext.matmul transposed {schedule = #quant_ext.schedule<family = tile, rows = 32, records = 2, warps_n = 4,
  // CHECK-SAME: warps_k = 2, split = 2, scaling = fragment, occupancy = 2, blocks = 6, band = 4, weight_stages = 3, input_stages = 5>}
  // CHECK-SAME: bias(%[[BIAS]] : tensor<8xf32>)
  %1 = quant_ext.matmul transposed {schedule = #schedule} ins(%x, %w : tensor<?x8xf16>, tensor<8x8xf16>)
      bias(%bias : tensor<8xf32>) outs(%x : tensor<?x8xf16>) -> tensor<?x8xf16>
  return
}

// CHECK-LABEL: func @fused_on_tensors
func.func @fused_on_tensors(%x: tensor<?x64xf16>, %records: tensor<1x1x268xi32>, %bias: tensor<9xf32>, %init: tensor<?x9xf32>) {
  // CHECK: quant_ext.fused_matmul <code = ui4, group = 128, scale = f16> ins(
  // CHECK-SAME: extras(%{{.+}} : tensor<9xf32>) maps [affine_map<(d0, d1) -> (d1)>]
  // CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[BIAS:.+]]: f32):
  // CHECK-NEXT: %[[TOTAL:.+]] = arith.addf %[[SUM]], %[[BIAS]]
  // CHECK-NEXT: quant_ext.yield %[[TOTAL]] : f32
  // CHECK-NEXT: } -> tensor<?x9xf32>
  %0 = quant_ext.fused_matmul #record ins(%x, %records : tensor<?x64xf16>, tensor<1x1x268xi32>)
      extras(%bias : tensor<9xf32>) maps [affine_map<(m, n) -> (n)>] outs(%init : tensor<?x9xf32>) {
  ^bb0(%sum: f32, %b: f32):
    %total = arith.addf %sum, %b : f32
    quant_ext.yield %total : f32
  } -> tensor<?x9xf32>
  return
}

// CHECK-LABEL: func @fused_on_buffers
func.func @fused_on_buffers(%x: memref<?x64xbf16>, %records: memref<1x?x268xi32>, %y: memref<?x?xf32>) {
  // CHECK-NEXT: {{^ *}}quant_ext.fused_matmul <{{.+}}> schedule <family = tile, {{.+}} maps [] outs(%{{.+}} : memref<?x?xf32>)
  quant_ext.fused_matmul #record schedule #schedule ins(%x, %records : memref<?x64xbf16>, memref<1x?x268xi32>)
      maps [] outs(%y : memref<?x?xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}
