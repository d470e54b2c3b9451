// RUN: quant-opt %s --quant-gpu-carry-remainders | FileCheck %s

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
func.func private @use(i32, i32)

// CHECK-LABEL: func @counter
// CHECK: %[[FIRST:.+]] = arith.addi
// CHECK-DAG: %[[Q0:.+]] = arith.divui %[[FIRST]], %c3_i32
// CHECK-DAG: %[[R0:.+]] = arith.remui %[[FIRST]], %c3_i32
// CHECK: scf.for {{.*}} iter_args(%[[Q:[a-z0-9_]+]] = %[[Q0]], %[[R:[a-z0-9_]+]] = %[[R0]])
// CHECK-NOT: {{divui|remui}}
// CHECK: call @use(%[[Q]], %[[R]])
// CHECK: %[[NEXT:.+]] = arith.addi %[[R]], %c1_i32
// CHECK: arith.cmpi eq, %[[NEXT]], %c3_i32
func.func @counter(%n: index, %first: i32, %end: i32, %offset: i32) {
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    scf.for %i = %first to %end step %c1 : i32 {
      %step = arith.addi %i, %offset : i32
      %lap = arith.divui %step, %c3 : i32
      %slot = arith.remui %step, %c3 : i32
      func.call @use(%lap, %slot) : (i32, i32) -> ()
    }
    gpu.terminator
  } {quant_gpu.schedule = #schedule}
  return
}

// One counts down, and the other takes a single instruction as it is.
// CHECK-LABEL: func @unchanged
// CHECK-NOT: iter_args
func.func @unchanged(%n: index, %first: i32, %end: i32) {
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %c4 = arith.constant 4 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    scf.for %i = %first to %end step %c1 : i32 {
      %left = arith.subi %end, %i : i32
      %down = arith.remui %left, %c3 : i32
      %masked = arith.remui %i, %c4 : i32
      func.call @use(%down, %masked) : (i32, i32) -> ()
    }
    gpu.terminator
  } {quant_gpu.schedule = #schedule}
  return
}
