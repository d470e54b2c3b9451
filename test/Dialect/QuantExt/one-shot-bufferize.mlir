// RUN: quant-opt %s --quant-one-shot-bufferize | FileCheck %s

// CHECK-LABEL: func @argument_as_init
// CHECK-SAME: (%[[X:.+]]: memref<4xf32>
// CHECK: %[[Y:.+]] = memref.alloc
// CHECK: linalg.exp ins(%[[X]] : {{.*}} outs(%[[Y]] :
func.func @argument_as_init(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @inside_stays_on_tensors
// CHECK: quant_ext.fused_generic ins(%{{.+}} : memref<4xf32>) outs(%{{.+}} : memref<4xf32>)
// CHECK-NEXT: ^bb0(%[[IN:.+]]: tensor<4xf32>):
// CHECK-NEXT: linalg.exp ins(%[[IN]] : tensor<4xf32>)
func.func @inside_stays_on_tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = quant_ext.fused_generic ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%in: tensor<4xf32>):
    %exp = linalg.exp ins(%in : tensor<4xf32>) outs(%in : tensor<4xf32>) -> tensor<4xf32>
    quant_ext.yield %exp : tensor<4xf32>
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}
