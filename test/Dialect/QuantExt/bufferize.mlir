// RUN: quant-opt %s --quant-bufferize | FileCheck %s

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

// The init is not read, so nothing is copied from it.
// CHECK-LABEL: func @unread_init
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[RECORDS:[a-z0-9_]+]]: {{.+}}, %[[Y:[a-z0-9_]+]]: {{[^%]+}} {bufferize.result})
// CHECK-NOT: memref.{{alloc|copy}}
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[X]], %[[RECORDS]] : memref<{{.*}} outs(%[[Y]] : memref<
// CHECK-NOT: memref.copy
func.func @unread_init(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// Other blocks still read the input, so the result cannot go over it.
// CHECK-LABEL: func @input_as_init
// CHECK-SAME: %[[Y:[a-z0-9_]+]]: memref<8x64xf16> {bufferize.result})
// CHECK: %[[X:.+]] = memref.alloc
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[X]], {{.*}} outs(%[[Y]] :
func.func @input_as_init(%a: tensor<8x64xf16>, %records: tensor<1x4x268xi32>) -> tensor<8x64xf16> {
  %x = arith.negf %a : tensor<8x64xf16>
  %0 = quant_ext.fused_matmul #record ins(%x, %records : tensor<8x64xf16>, tensor<1x4x268xi32>)
      maps [] outs(%x : tensor<8x64xf16>) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> tensor<8x64xf16>
  return %0 : tensor<8x64xf16>
}
