// RUN: quant-opt %s --quant-join-twins --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=@twin --implicit-check-not=quant_ext.rows

// CHECK-LABEL: func @both
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: memref<?x8xf32>, %[[Y:[a-z0-9_]+]]:
// CHECK: %[[ROWS:.+]] = memref.dim %[[X]]
// CHECK: %[[FEW:.+]] = arith.cmpi ult, %[[ROWS]], %c17
// CHECK: scf.if %[[FEW]] {
// CHECK-NEXT: linalg.copy ins(%[[X]] {{.*}} outs(%[[Y]]
// CHECK-NEXT: } else {
// CHECK-NEXT: memref.copy %[[X]], %[[Y]]
func.func @both(%x: memref<?x8xf32>, %y: memref<?x8xf32>)
    attributes {quant_ext.few_rows = @twin, quant_ext.rows = array<i64: 17, 1000>} {
  memref.copy %x, %y : memref<?x8xf32> to memref<?x8xf32>
  return
}
func.func @twin(%x: memref<?x8xf32>, %y: memref<?x8xf32>) attributes {quant_ext.rows = array<i64: 0, 16>} {
  linalg.copy ins(%x : memref<?x8xf32>) outs(%y : memref<?x8xf32>)
  return
}

// -----

// expected-error @+1 {{expected a twin of the same type}}
func.func @alone(%x: memref<?x8xf32>) attributes {quant_ext.few_rows = @missing, quant_ext.rows = array<i64: 17, 1000>} {
  return
}
