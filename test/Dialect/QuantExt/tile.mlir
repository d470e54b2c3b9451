// RUN: quant-opt %s --quant-tile --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --quant-tile --quant-tile --mlir-print-local-scope | FileCheck %s

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 2, warps_n = 2, scaling = sum>
#panel = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>

// CHECK-LABEL: func @tails
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[RECORDS:[a-z0-9_]+]]: {{[^%]+}}%[[BIAS:[a-z0-9_]+]]: {{[^%]+}}%[[INIT:[a-z0-9_]+]]:
// CHECK: scf.forall (%[[ROW:.+]], %[[COLUMN:.+]]) = (0, 0) to (%{{.+}}, 100) step (8, 64) shared_outs(%[[OUT:.+]] = %[[INIT]])
// CHECK-DAG: %[[ROWS:.+]] = affine.min {{.*}}, 8)>(%[[ROW]])
// CHECK-DAG: %[[COLUMNS:.+]] = affine.min {{.*}} 100, 64)>(%[[COLUMN]])
// CHECK-DAG: %[[RECORD:.+]] = affine.apply {{.*}} ceildiv 16)>(%[[COLUMN]])
// CHECK-DAG: %[[X_TILE:.+]] = tensor.extract_slice %[[X]][%[[ROW]], 0] [%[[ROWS]], 256]
// CHECK-DAG: %[[W_TILE:.+]] = tensor.extract_slice %[[RECORDS]][0, %[[RECORD]], 0] [2, %{{.+}}, 268]
// CHECK-DAG: %[[B_TILE:.+]] = tensor.extract_slice %[[BIAS]][%[[COLUMN]]] [%[[COLUMNS]]]
// CHECK-DAG: %[[Y_TILE:.+]] = tensor.extract_slice %[[OUT]][%[[ROW]], %[[COLUMN]]] [%[[ROWS]], %[[COLUMNS]]]
// CHECK-NOT: scf.forall (
// CHECK: %[[Y:.+]] = quant_ext.fused_matmul {{.*}} ins(%[[X_TILE]], %[[W_TILE]] : {{.*}} extras(%[[B_TILE]] : {{.*}} outs(%[[Y_TILE]] :
// CHECK: tensor.parallel_insert_slice %[[Y]] into %[[OUT]][%[[ROW]], %[[COLUMN]]]
// CHECK: mapping = [#gpu.block<y>, #gpu.block<x>]
func.func @tails(%x: tensor<?x256xf16>, %records: tensor<2x7x268xi32>, %bias: tensor<100xf32>,
                 %init: tensor<?x100xf32>) -> tensor<?x100xf32> {
  %0 = quant_ext.fused_matmul #record schedule #schedule ins(%x, %records : tensor<?x256xf16>, tensor<2x7x268xi32>)
      extras(%bias : tensor<100xf32>) maps [affine_map<(m, n) -> (n)>] outs(%init : tensor<?x100xf32>) {
  ^bb0(%sum: f32, %b: f32):
    %total = arith.addf %sum, %b : f32
    quant_ext.yield %total : f32
  } -> tensor<?x100xf32>
  return %0 : tensor<?x100xf32>
}

// CHECK-LABEL: func @unscheduled
// CHECK-NEXT: quant_ext.fused_matmul
func.func @unscheduled(%x: tensor<?x1024xf16>, %records: tensor<8x8x268xi32>, %y: tensor<?x128xf32>) -> tensor<?x128xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x8x268xi32>) maps [] outs(%y : tensor<?x128xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// CHECK-LABEL: func @buffers
// CHECK-NEXT: quant_ext.fused_matmul
func.func @buffers(%x: memref<?x1024xf16>, %records: memref<8x8x268xi32>, %y: memref<?x128xf32>) {
  quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
      ins(%x, %records : memref<?x1024xf16>, memref<8x8x268xi32>) maps [] outs(%y : memref<?x128xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}

// Four records hold 32 results.
// CHECK-LABEL: func @paired
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:
// CHECK: scf.forall {{.*}} step (8, 32)
// CHECK: tensor.extract_slice %[[W]][0, %{{.+}}, 0] [2, 4, 268]
// CHECK: quant_ext.fused_matmul paired
func.func @paired(%x: tensor<16x256xf16>, %w: tensor<2x8x268xi32>, %y: tensor<16x64xf32>) -> tensor<16x64xf32> {
  %0 = quant_ext.fused_matmul paired #record schedule #schedule
      ins(%x, %w : tensor<16x256xf16>, tensor<2x8x268xi32>) maps [] outs(%y : tensor<16x64xf32>) {
  ^bb0(%sum: f32, %other: f32):
    quant_ext.yield %sum : f32
  } -> tensor<16x64xf32>
  return %0 : tensor<16x64xf32>
}

// A tile reads only its own block of the input.
// CHECK-LABEL: func @diagonal
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:
// CHECK: scf.forall {{.*}} step (8, 64)
// CHECK: tensor.extract_slice %[[X]][%{{.+}}, %{{.+}}] [8, 128]
func.func @diagonal(%x: tensor<16x256xf16>, %w: tensor<1x16x268xi32>, %y: tensor<16x256xf32>) -> tensor<16x256xf32> {
  %0 = quant_ext.fused_matmul diagonal #record schedule #schedule
      ins(%x, %w : tensor<16x256xf16>, tensor<1x16x268xi32>) maps [] outs(%y : tensor<16x256xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<16x256xf32>
  return %0 : tensor<16x256xf32>
}

// A tile takes one panel of each operand, all along K.
// CHECK-LABEL: func @panels
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:
// CHECK: scf.forall {{.*}} step (128, 128)
// CHECK-DAG: tensor.extract_slice %[[X]][0, %{{.+}}, 0] [3, 1, 2304]
// CHECK-DAG: tensor.extract_slice %[[W]][0, %{{.+}}, 0] [3, 1, 2304]
func.func @panels(%x: tensor<3x2x2304xi32>, %w: tensor<3x2x2304xi32>, %y: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = quant_ext.fused_matmul <code = f4E2M1FN, group = 16, scale = f8E4M3FN> schedule #panel
      ins(%x, %w : tensor<3x2x2304xi32>, tensor<3x2x2304xi32>) maps [] outs(%y : tensor<256x256xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<256x256xf32>
  return %0 : tensor<256x256xf32>
}
