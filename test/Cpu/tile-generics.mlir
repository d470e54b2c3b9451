// RUN: quant-opt %s --linalg-generalize-named-ops --quant-cpu-tile-generics | FileCheck %s

// CHECK-LABEL: func @rows
// CHECK:         scf.forall (%[[ROW:.*]]) = (0) to (%{{.*}}) step (64)
// CHECK:           memref.subview %{{.*}}[%[[ROW]], 0] [%{{.*}}, 4096]
// CHECK:           linalg.generic
// CHECK-NOT:     linalg.generic
func.func @rows(%x: memref<?x4096xf32>, %y: memref<?x4096xf32>) {
  linalg.exp ins(%x : memref<?x4096xf32>) outs(%y : memref<?x4096xf32>)
  return
}

// CHECK-LABEL: func @small
// CHECK-NEXT:    linalg.generic
func.func @small(%x: memref<64x4096xf32>, %y: memref<64x4096xf32>) {
  linalg.exp ins(%x : memref<64x4096xf32>) outs(%y : memref<64x4096xf32>)
  return
}

// CHECK-LABEL: func @columns_go_innermost
// CHECK-NEXT:    iterator_types = ["parallel", "reduction", "parallel"]
func.func @columns_go_innermost(%x: memref<8x8xi32>, %y: memref<8x8xi32>) {
  linalg.matmul ins(%x, %x : memref<8x8xi32>, memref<8x8xi32>) outs(%y : memref<8x8xi32>)
  return
}

// CHECK-LABEL: func @one_long_sum
// CHECK-NEXT:    linalg.generic
func.func @one_long_sum(%x: memref<?xf32>, %y: memref<f32>) {
  linalg.dot ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%y : memref<f32>)
  return
}
