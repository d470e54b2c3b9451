// RUN: quant-opt %s --quant-schedule --split-input-file --verify-diagnostics | FileCheck %s
// RUN: not quant-opt %s --quant-schedule=chip=sm_1 --split-input-file 2>&1 | FileCheck %s --check-prefix=CHIP

// CHIP: error: expected a target of {{.*}}sm_90a{{.*}}, got 'sm_1'

#record = #quant_ext.record<code = ui4, group = 128, scale = f16>

// CHECK-LABEL: func @given
// CHECK-NOT: scf.if
// CHECK: schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, weight_stages = 3, input_stages = {{[1-9][0-9]*}}>
func.func @given(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %0 = quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, weight_stages = 3>
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// CHECK-LABEL: func @static_rows
// CHECK-NOT: scf.if
// CHECK: schedule <family = {{.*}}, weight_stages = {{[0-9]+}}, input_stages = {{[0-9]+}}>
// CHECK-NOT: quant_ext.fused_matmul
func.func @static_rows(%x: tensor<100x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<100x64xf32>) -> tensor<100x64xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<100x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<100x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<100x64xf32>
  return %0 : tensor<100x64xf32>
}

// The branches share one new init.
// CHECK-LABEL: func @dynamic_rows
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-DAG: %[[INIT:.+]] = bufferization.alloc_tensor
// CHECK-DAG: %[[ROWS:.+]] = tensor.dim %[[X]],
// CHECK: %[[FEW:.+]] = arith.cmpi ult, %[[ROWS]],
// CHECK: %[[Y:.+]] = scf.if %[[FEW]]
// CHECK-NEXT: quant_ext.fused_matmul {{.*}} schedule <family = stream, {{.*}} outs(%[[INIT]] :
// CHECK: } else {
// CHECK: quant_ext.fused_matmul {{.*}} schedule <family = tile, {{.*}} outs(%[[INIT]] :
// CHECK: return %[[Y]]
func.func @dynamic_rows(%x: tensor<?x1024xf16>, %records: tensor<8x256x268xi32>, %y: tensor<?x4096xf32>) -> tensor<?x4096xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x256x268xi32>) maps [] outs(%y : tensor<?x4096xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x4096xf32>
  return %0 : tensor<?x4096xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16>

func.func @registers(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  // expected-error-re @+1 {{expected a schedule that fits in {{[0-9]+}} registers, got one that needs about {{[0-9]+}}}}
  %0 = quant_ext.fused_matmul #record schedule <family = tile, rows = 256, records = 4, warps_n = 4, scaling = fragment>
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16>

func.func @shared_memory(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  // expected-error @+1 {{bytes of shared memory, got #quant_ext.schedule<family = tile, rows = 256}}
  %0 = quant_ext.fused_matmul #record schedule <family = tile, rows = 256, records = 1, warps_n = 4, warps_k = 2, scaling = fragment>
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16>

func.func @dynamic_columns(%x: tensor<8x1024xf16>, %records: tensor<8x?x268xi32>, %y: tensor<8x?xf32>) -> tensor<8x?xf32> {
  // expected-error @+1 {{expected a schedule, or a result tensor with a static number of columns}}
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<8x1024xf16>, tensor<8x?x268xi32>) maps [] outs(%y : tensor<8x?xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<8x?xf32>
  return %0 : tensor<8x?xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16>

func.func @buffers(%x: memref<8x1024xf16>, %records: memref<8x4x268xi32>, %y: memref<8x64xf32>) {
  // expected-error @+1 {{expected a schedule, or a result tensor with a static number of columns}}
  quant_ext.fused_matmul #record
      ins(%x, %records : memref<8x1024xf16>, memref<8x4x268xi32>) maps [] outs(%y : memref<8x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}
