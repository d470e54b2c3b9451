// RUN: quant-opt %s --quant-bufferize | FileCheck %s

// The result goes straight to the caller's buffer, and never over the argument.
// CHECK-LABEL: func @argument_as_init
// CHECK-SAME: (%[[X:.+]]: memref<?xf32>, %[[Y:.+]]: memref<?xf32> {bufferize.result})
// CHECK-NOT: memref.{{alloc|copy}}
// CHECK: linalg.generic {{.*}} ins(%[[X]] : {{.*}} outs(%[[Y]] :
// CHECK-NOT: memref.copy
func.func @argument_as_init(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func @equal_results
// CHECK-SAME: %[[FIRST:[^:]+]]: memref<4xf32> {bufferize.result}, %[[SECOND:.+]]: memref<4xf32> {bufferize.result})
// CHECK: memref.copy %[[FIRST]], %[[SECOND]]
func.func @equal_results(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = math.exp %x : tensor<4xf32>
  return %y, %y : tensor<4xf32>, tensor<4xf32>
}
