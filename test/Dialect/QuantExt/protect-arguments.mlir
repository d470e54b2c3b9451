// RUN: quant-opt %s --quant-protect-arguments | FileCheck %s

// CHECK-LABEL: func @only_tensors(
// CHECK-SAME: %{{[a-z0-9_]+}}: tensor<4xf32> {bufferization.writable = false}, %{{[a-z0-9_]+}}: memref<4xf32>, %{{[a-z0-9_]+}}: f32)
func.func @only_tensors(%tensor: tensor<4xf32>, %buffer: memref<4xf32>, %scalar: f32) {
  return
}
