// RUN: quant-opt %s --quant-generic-to-launch --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not="{{linalg\.|tensor|quant_ext\.fused|memref\.copy}}"

// Neighbours are loaded and stored together.
// CHECK-LABEL: func @elementwise
// CHECK: gpu.launch
// CHECK: vector.load {{.*}} vector<4x
// CHECK-COUNT-4: math.exp
// CHECK: scf.if
// CHECK: vector.store {{.*}} vector<4x
func.func @elementwise(%x: memref<?x64xf32>, %y: memref<?x64xf32>) {
  quant_ext.fused_generic ins(%x : memref<?x64xf32>) outs(%y : memref<?x64xf32>) {
  ^bb0(%in: tensor<?x64xf32>):
    %result = linalg.exp ins(%in : tensor<?x64xf32>) outs(%in : tensor<?x64xf32>) -> tensor<?x64xf32>
    quant_ext.yield %result : tensor<?x64xf32>
  }
  return
}

// Rows of 7 do not start at multiples of 16 bytes.
// CHECK-LABEL: func @odd_width
// CHECK-NOT: vector<{{[2-9]}}x
// CHECK: math.exp
// CHECK-NOT: vector<{{[2-9]}}x
func.func @odd_width(%x: memref<?x7xf32>, %y: memref<?x7xf32>) {
  quant_ext.fused_generic ins(%x : memref<?x7xf32>) outs(%y : memref<?x7xf32>) {
  ^bb0(%in: tensor<?x7xf32>):
    %result = linalg.exp ins(%in : tensor<?x7xf32>) outs(%in : tensor<?x7xf32>) -> tensor<?x7xf32>
    quant_ext.yield %result : tensor<?x7xf32>
  }
  return
}

// CHECK-LABEL: func @sum_in_a_thread
// CHECK-NOT: gpu.shuffle
// CHECK: arith.addf
// CHECK-NOT: gpu.shuffle
func.func @sum_in_a_thread(%x: memref<8x4xf32>, %y: memref<8xf32>) {
  quant_ext.fused_generic ins(%x : memref<8x4xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: tensor<8x4xf32>):
    %zeros = arith.constant dense<0.0> : tensor<8xf32>
    %result = linalg.reduce {arith.addf} ins(%in : tensor<8x4xf32>) outs(%zeros : tensor<8xf32>) dimensions = [1]
    quant_ext.yield %result : tensor<8xf32>
  }
  return
}

// CHECK-LABEL: func @sum_in_a_team
// CHECK: %[[OTHER:[A-Za-z0-9_]+]], %{{.+}} = gpu.shuffle xor
// CHECK: arith.addf {{.*}}%[[OTHER]]
func.func @sum_in_a_team(%x: memref<8x4096xf32>, %y: memref<8xf32>) {
  quant_ext.fused_generic segments 1 ins(%x : memref<8x4096xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: tensor<8x4096xf32>):
    %zeros = arith.constant dense<0.0> : tensor<8xf32>
    %result = linalg.reduce {arith.addf} ins(%in : tensor<8x4096xf32>) outs(%zeros : tensor<8xf32>) dimensions = [1]
    quant_ext.yield %result : tensor<8xf32>
  }
  return
}

// CHECK-LABEL: func @copy
// CHECK: gpu.launch
// CHECK: {{memref|vector}}.load
// CHECK: {{memref|vector}}.store
func.func @copy(%x: memref<f32>, %y: memref<f32>) {
  memref.copy %x, %y : memref<f32> to memref<f32>
  return
}

// CHECK-LABEL: func @shared_launch
// CHECK: gpu.terminator
// CHECK-NEXT: } {quant_ext.launch = 3 : i32}
func.func @shared_launch(%x: memref<4xf32>, %y: memref<4xf32>) {
  quant_ext.fused_generic {quant_ext.launch = 3 : i32} ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) {
  ^bb0(%in: tensor<4xf32>):
    %result = linalg.exp ins(%in : tensor<4xf32>) outs(%in : tensor<4xf32>) -> tensor<4xf32>
    quant_ext.yield %result : tensor<4xf32>
  }
  return
}

// -----

func.func @on_values(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expected buffers, got tensors}}
  %0 = quant_ext.fused_generic ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%in: tensor<4xf32>):
    quant_ext.yield %in : tensor<4xf32>
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @other_op(%x: memref<4xf32>, %y: memref<8xf32>) {
  quant_ext.fused_generic ins(%x : memref<4xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: tensor<4xf32>):
    // expected-error @+1 {{cannot run inside a GPU's kernel}}
    %result = tensor.concat dim(0) %in, %in : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
    quant_ext.yield %result : tensor<8xf32>
  }
  return
}
