// RUN: not quant-compile %s 2>&1 | FileCheck %s

// CHECK: vectors.mlir:[[@LINE+4]]:{{.*}} error: 'vector.transfer_read' op
func.func @vectors(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %padding = arith.constant 0.0 : f32
  %v = vector.transfer_read %x[%c0], %padding : tensor<8xf32>, vector<8xf32>
  %exp = math.exp %v : vector<8xf32>
  %0 = vector.transfer_write %exp, %x[%c0] : vector<8xf32>, tensor<8xf32>
  return %0 : tensor<8xf32>
}
