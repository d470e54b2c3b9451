// RUN: quant-opt %s --quant-linalg-to-launch --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @elementwise
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[Y:[a-z0-9_]+]]:
// CHECK: gpu.launch
// CHECK: %[[INSIDE:.+]] = arith.cmpi ult, %[[THREAD:[a-z0-9_]+]],
// CHECK: scf.if %[[INSIDE]]
// CHECK: %[[VALUE:.+]] = memref.load %[[X]][%[[I:.+]], %[[J:.+]]]
// CHECK: %[[RESULT:.+]] = math.exp %[[VALUE]]
// CHECK: memref.store %[[RESULT]], %[[Y]][%[[I]], %[[J]]]
// CHECK-NOT: linalg.
func.func @elementwise(%x: memref<?x10xf32>, %y: memref<?x10xf32>) {
  linalg.exp ins(%x : memref<?x10xf32>) outs(%y : memref<?x10xf32>)
  return
}

// The sum stays in a register.
// CHECK-LABEL: func @reduction
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[Y:[a-z0-9_]+]]:
// CHECK: gpu.launch
// CHECK: %[[START:.+]] = memref.load %[[Y]][%[[ROW:.+]]]
// CHECK: %[[SUM:.+]] = scf.for %[[K:[a-z0-9_]+]] = {{.*}} iter_args(%{{.+}} = %[[START]])
// CHECK: memref.load %[[X]][%[[ROW]], %[[K]]]
// CHECK-NOT: memref.store
// CHECK: scf.yield
// CHECK: memref.store %[[SUM]], %[[Y]][%[[ROW]]]
func.func @reduction(%x: memref<?x10xf32>, %y: memref<?xf32>) {
  linalg.reduce {arith.addf} ins(%x : memref<?x10xf32>) outs(%y : memref<?xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: func @copy
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[Y:[a-z0-9_]+]]:
// CHECK: gpu.launch
// CHECK: %[[VALUE:.+]] = memref.load %[[X]][]
// CHECK: memref.store %[[VALUE]], %[[Y]][]
func.func @copy(%x: memref<f32>, %y: memref<f32>) {
  memref.copy %x, %y : memref<f32> to memref<f32>
  return
}

// CHECK-LABEL: func @already_in_a_kernel
// CHECK-NEXT: gpu.launch
// CHECK-NEXT: linalg.exp
func.func @already_in_a_kernel(%n: index, %x: memref<4xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    linalg.exp ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
    gpu.terminator
  }
  return
}

// -----

func.func @tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expected buffers, got tensors}}
  %0 = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @scan(%y: memref<4xf32>) {
  // expected-error @+1 {{expected outputs that no reduction indexes}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["reduction"]} outs(%y : memref<4xf32>) {
  ^bb0(%value: f32):
    linalg.yield %value : f32
  }
  return
}
