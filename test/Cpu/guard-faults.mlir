// RUN: quant-opt %s --split-input-file --verify-diagnostics --quant-cpu-guard-faults | FileCheck %s

// CHECK-LABEL: func @divisions
// CHECK:         cf.assert {{.*}} integer division by zero
// CHECK:         cf.assert {{.*}} integer division overflows
// CHECK-NEXT:    arith.divsi
// CHECK-NEXT:    arith.remui
func.func @divisions(%a: i32, %b: i32) -> i32 {
  %three = arith.constant 3 : i32
  %quotient = arith.divsi %a, %b : i32
  %rest = arith.remui %quotient, %three : i32
  return %rest : i32
}

// CHECK-LABEL: func @loads
// CHECK-NEXT:    %[[AT:.*]] = memref.load
// CHECK:         %[[INSIDE:.*]] = arith.cmpi ult, %[[AT]]
// CHECK-NEXT:    cf.assert %[[INSIDE]], {{.*}} index out of bounds
func.func @loads(%table: memref<8xindex>, %i: index) -> index {
  %at = memref.load %table[%i] : memref<8xindex>
  %value = memref.load %table[%at] : memref<8xindex>
  return %value : index
}

// -----

// expected-error @+1 {{expected a function that does not call itself}}
func.func @endless() {
  call @endless() : () -> ()
  return
}
