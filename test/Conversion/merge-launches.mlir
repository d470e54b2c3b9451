// RUN: quant-opt %s --quant-merge-launches | FileCheck %s --implicit-check-not="{{gpu\.launch|quant_ext\.launch}}"

// The second body counts its blocks from 0 again. Columns and bytes add up.
// CHECK-LABEL: func @neighbours
// CHECK-SAME: (%[[N:[a-z0-9_]+]]:{{[^%]+}}%[[M:[a-z0-9_]+]]:{{[^%]+}}%[[A:[a-z0-9_]+]]:{{[^%]+}}%[[B:[a-z0-9_]+]]:
// CHECK: %[[BLOCKS:.+]] = arith.addi %[[N]], %[[M]]
// CHECK: gpu.launch blocks({{.*}}) in (%{{[a-z0-9_]+}} = %[[BLOCKS]],
// CHECK: %[[FIRST:.+]] = arith.cmpi ult
// CHECK: scf.if %[[FIRST]]
// CHECK-NEXT: %[[BLOCK:.+]] = gpu.block_id x
// CHECK-NEXT: memref.store %[[BLOCK]], %[[A]][]
// CHECK-NEXT: } else {
// CHECK-NEXT: %[[BLOCK:.+]] = gpu.block_id x
// CHECK-NEXT: %[[OWN:.+]] = arith.subi %[[BLOCK]], %[[N]]
// CHECK-NEXT: memref.store %[[OWN]], %[[B]][]
// CHECK: quant_gpu.problem = array<i64: 128, 80, 500, -1>
func.func @neighbours(%n: index, %m: index, %a: memref<index>, %b: memref<index>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %a[] : memref<index>
    gpu.terminator
  } {quant_ext.launch = 0 : i32, quant_gpu.problem = array<i64: 128, 64, 400, -1>}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %m, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %b[] : memref<index>
    gpu.terminator
  } {quant_ext.launch = 0 : i32, quant_gpu.problem = array<i64: 128, 16, 100, -1>}
  return
}

// Another number, another size of block, a store in between, and no number.
// CHECK-LABEL: func @near_misses
// CHECK-COUNT-5: gpu.launch
func.func @near_misses(%n: index, %m: index, %a: memref<index>, %b: memref<index>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %a[] : memref<index>
    gpu.terminator
  } {quant_ext.launch = 0 : i32}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %m, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %b[] : memref<index>
    gpu.terminator
  } {quant_ext.launch = 1 : i32}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %a[] : memref<index>
    gpu.terminator
  } {quant_ext.launch = 1 : i32}
  memref.store %n, %a[] : memref<index>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %m, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %b[] : memref<index>
    gpu.terminator
  } {quant_ext.launch = 1 : i32}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %block = gpu.block_id x
    memref.store %block, %a[] : memref<index>
    gpu.terminator
  }
  return
}
