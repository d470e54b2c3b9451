// Host code that no plan can express.

// RUN: split-file %s %t
// RUN: not quant-compile %t/effect.mlir --emit=module 2>&1 | FileCheck %t/effect.mlir
// RUN: not quant-compile %t/temporary.mlir --emit=module 2>&1 | FileCheck %t/temporary.mlir
// RUN: not quant-compile %t/grid.mlir --emit=module 2>&1 | FileCheck %t/grid.mlir
// RUN: not quant-compile %t/branch.mlir --emit=module 2>&1 | FileCheck %t/branch.mlir
// RUN: not quant-compile %t/block.mlir --emit=module 2>&1 | FileCheck %t/block.mlir
// RUN: not quant-compile %t/element.mlir --emit=module 2>&1 | FileCheck %t/element.mlir
// RUN: not quant-compile %t/layout.mlir --emit=module 2>&1 | FileCheck %t/layout.mlir
// RUN: not quant-compile %t/constant.mlir --emit=module 2>&1 | FileCheck %t/constant.mlir
// RUN: not quant-compile %t/initializer.mlir --emit=module 2>&1 | FileCheck %t/initializer.mlir

//--- effect.mlir
func.func private @log()
func.func @f() {
  // CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: 'func.call' op cannot run between the GPU's kernels
  call @log() : () -> ()
  return
}

//--- temporary.mlir
func.func @f(%x: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %rows = memref.dim %x, %c0 : memref<?xf32>
  %size = arith.xori %rows, %c5 : index
  // CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected each dynamic size to be the row count
  %t = memref.alloc(%size) : memref<?xf32>
  memref.copy %t, %x : memref<?xf32> to memref<?xf32>
  return
}

//--- grid.mlir
func.func @f(%x: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %rows = memref.dim %x, %c0 : memref<?xf32>
  // CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected a size that follows from the row count
  %size = arith.xori %rows, %c5 : index
  %view = memref.subview %x[0] [%size] [1] : memref<?xf32> to memref<?xf32, strided<[1]>>
  memref.copy %x, %view : memref<?xf32> to memref<?xf32, strided<[1]>>
  return
}

//--- branch.mlir
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %rows = memref.dim %x, %c0 : memref<?xf32>
  %five = arith.cmpi eq, %rows, %c5 : index
  // CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected a branch on the row count, with no results
  scf.if %five {
    memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  }
  return
}

//--- block.mlir
func.func @f(%x: memref<?xf32>) {
  %n = arith.constant 2 : index
  // CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected a one-dimensional launch of constant blocks
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.barrier
    gpu.terminator
  }
  return
}

//--- element.mlir
// CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected elements of {{.*}}, got 'i7'
func.func @f(%x: memref<4xi7>) {
  return
}

//--- layout.mlir
// CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected a plain ranked tensor, got 'memref<4xf32, strided<[2]>>'
func.func @f(%x: memref<4xf32, strided<[2]>>) {
  return
}

//--- constant.mlir
memref.global "private" @table : memref<4xf32> = uninitialized
func.func @f(%x: memref<4xf32>) {
  // CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected a dense constant
  %table = memref.get_global @table : memref<4xf32>
  memref.copy %table, %x : memref<4xf32> to memref<4xf32>
  return
}

//--- initializer.mlir
// CHECK: :[[@LINE+1]]:{{[0-9]+}}: error: expected to find the initializer @missing
func.func @f() attributes {quant_ext.initializer = @missing} {
  return
}
