// RUN: quant-opt %s --quant-decompose --split-input-file --verify-diagnostics --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=" quant_ext."
// RUN: quant-opt %s --quant-decompose=keep-fused --split-input-file | FileCheck %s --check-prefix=KEEP

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>>
#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

// CHECK-LABEL: func @unpack
// CHECK-SAME: (%[[WORDS:[a-z0-9_]+]]:
// CHECK: linalg.generic {{.*}} outs(%{{.+}} : tensor<16x4xi8>)
// CHECK-DAG: %[[I:.+]] = linalg.index 0
// CHECK-DAG: %[[J:.+]] = linalg.index 1
// CHECK: tensor.extract %[[WORDS]][%{{.+}}, %[[J]]]
// CHECK: %[[CODE:.+]] = arith.trunci %{{.+}} : i32 to i8
// CHECK: linalg.yield %[[CODE]]
func.func @unpack(%words: tensor<2x4xi32>) -> tensor<16x4xi8> {
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<2x4xi32> -> tensor<16x4xi8>
  return %0 : tensor<16x4xi8>
}

// The product is formed in f32, and rounded once.
// CHECK-LABEL: func @dequantize
// CHECK: %[[CENTERED:.+]] = arith.subi
// CHECK: arith.sitofp %[[CENTERED]] : i32 to f32
// CHECK: %[[PRODUCT:.+]] = arith.mulf %{{.+}} : f32
// CHECK: %[[ROUNDED:.+]] = arith.truncf %[[PRODUCT]] : f32 to bf16
// CHECK: linalg.yield %[[ROUNDED]]
func.func @dequantize(%codes: tensor<16x8xi32>, %scales: tensor<1x8xf16>, %zeros: tensor<1x1xi32>) -> tensor<128x8xbf16> {
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#format)
      : tensor<16x8xi32>, tensor<1x8xf16>, tensor<1x1xi32> -> tensor<128x8xbf16>
  return %0 : tensor<128x8xbf16>
}

// Each operand fills its own section of the records.
// CHECK-LABEL: func @repack
// CHECK-SAME: (%[[CODES:[a-z0-9_]+]]: {{[^%]+}}%[[SCALES:[a-z0-9_]+]]: {{[^%]+}}%[[ZEROS:[a-z0-9_]+]]:
// CHECK: tensor.extract %[[CODES]][
// CHECK: tensor.insert_slice {{.*}}[0, 0, 0] [2, 1, 256]
// CHECK: tensor.extract %[[SCALES]][
// CHECK: tensor.insert_slice {{.*}}[0, 0, 256] [2, 1, 8]
// CHECK: tensor.extract %[[ZEROS]][
// CHECK: tensor.insert_slice {{.*}}[0, 0, 264] [2, 1, 4]
// KEEP-LABEL: func @repack
// KEEP-NOT: quant_ext.repack
func.func @repack(%codes: tensor<32x8xi32>, %scales: tensor<2x8xf16>, %zeros: tensor<2x1xi32>) -> tensor<2x1x268xi32> {
  %0 = quant_ext.repack 256 by 8 %codes : tensor<32x8xi32> scales(%scales : tensor<2x8xf16>)
      zeros(%zeros : tensor<2x1xi32>) format(#format) record(#record) -> tensor<2x1x268xi32>
  return %0 : tensor<2x1x268xi32>
}

// The sums start from zero in f32, whatever the init holds.
// CHECK-LABEL: func @matmul
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[W:[a-z0-9_]+]]: {{[^%]+}}%[[BIAS:[a-z0-9_]+]]: {{[^%]+}}%[[INIT:[a-z0-9_]+]]:
// CHECK: %[[ZEROS:.+]] = linalg.fill {{.*}} -> tensor<?x4xf32>
// CHECK: %[[SUMS:.+]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%[[X]], %[[W]] : {{.*}} outs(%[[ZEROS]] :
// CHECK: %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]], %[[BIAS]] : {{.*}} outs(%[[INIT]] :
// CHECK: %[[TOTAL:.+]] = arith.addf %{{.+}} : f32
// CHECK: arith.truncf %[[TOTAL]] : f32 to f16
// CHECK: return %[[Y]]
func.func @matmul(%x: tensor<?x8xf16>, %w: tensor<4x8xf16>, %bias: tensor<4xf16>, %init: tensor<?x4xf16>) -> tensor<?x4xf16> {
  %0 = quant_ext.matmul transposed ins(%x, %w : tensor<?x8xf16>, tensor<4x8xf16>)
      bias(%bias : tensor<4xf16>) outs(%init : tensor<?x4xf16>) -> tensor<?x4xf16>
  return %0 : tensor<?x4xf16>
}

// CHECK-LABEL: func @fused
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[RECORDS:[a-z0-9_]+]]: {{[^%]+}}%[[INIT:[a-z0-9_]+]]:
// CHECK: %[[W:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1024x24xf32>)
// CHECK: tensor.extract %[[RECORDS]][
// CHECK: %[[SUMS:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[W]] :
// CHECK: linalg.generic {{.*}} ins(%[[SUMS]] : {{.*}} outs(%[[INIT]] :
// KEEP-LABEL: func @fused
// KEEP-NEXT: quant_ext.fused_matmul
func.func @fused(%x: tensor<?x1024xf16>, %records: tensor<8x2x268xi32>, %y: tensor<?x24xf32>) -> tensor<?x24xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x2x268xi32>) maps [] outs(%y : tensor<?x24xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x24xf32>
  return %0 : tensor<?x24xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

func.func @buffers(%x: memref<?x1024xf16>, %records: memref<8x2x268xi32>, %y: memref<?x24xf32>) {
  // expected-error @+1 {{expected tensors, got buffers}}
  quant_ext.fused_matmul #record
      ins(%x, %records : memref<?x1024xf16>, memref<8x2x268xi32>) maps [] outs(%y : memref<?x24xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}
