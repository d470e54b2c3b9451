// RUN: quant-opt %s --quant-outline-kernels=chip=sm_90a --split-input-file | FileCheck %s

!view = memref<4xf32, strided<[1], offset: 4>>

// The first two kernels are equal once the view has moved in. The third is not.
// CHECK-LABEL: module @views attributes {gpu.container_module}
// CHECK: func @f(%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[Y:[a-z0-9_]+]]:
// CHECK: gpu.launch_func @[[SHARED:[a-z0-9_]+]]::@[[SHARED]] {{.*}} args(%[[X]] : memref<8xf32>)
// CHECK: gpu.launch_func @[[SHARED]]::@[[SHARED]] {{.*}} args(%[[Y]] : memref<8xf32>)
// CHECK: gpu.launch_func @[[OTHER:[a-z0-9_]+]]::@[[OTHER]]
// CHECK: gpu.module @[[SHARED]] [#nvvm.target<{{.*}}chip = "sm_90a"
// CHECK: gpu.func @[[SHARED]](%[[WHOLE:[a-z0-9_]+]]: memref<8xf32>)
// CHECK: memref.subview %[[WHOLE]][4]
// CHECK: gpu.module @[[OTHER]] [
// CHECK-NOT: gpu.module
module @views {
  func.func @f(%x: memref<8xf32>, %y: memref<8xf32>) {
    %n = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %xs = memref.subview %x[4] [4] [1] : memref<8xf32> to !view
    %ys = memref.subview %y[4] [4] [1] : memref<8xf32> to !view
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
      memref.store %zero, %xs[%tx] : !view
      gpu.terminator
    }
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
      memref.store %zero, %ys[%tx] : !view
      gpu.terminator
    }
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
      memref.store %zero, %y[%tx] : memref<8xf32>
      gpu.terminator
    }
    return
  }
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, split = 2, scaling = sum, occupancy = 2>

// CHECK-LABEL: module @matmul
// CHECK: %[[MAP:.+]] = quant_gpu.tensor_map
// CHECK: gpu.launch_func @matmul_256x64_stream8::@matmul_256x64_stream8 clusters in {{.*}} args(%[[MAP]] : !llvm.ptr)
// CHECK: gpu.func @matmul_256x64_stream8(%{{.+}}: !llvm.ptr {llvm.align = 64 : i64})
// CHECK-SAME: nvvm.cluster_dim = array<i32: 2, 1, 1>, nvvm.maxnreg = 248 : i32
// CHECK-SAME: quant_gpu.schedule =
module @matmul {
  func.func @f(%x: memref<?x256xf16>) {
    %n = arith.constant 1 : index
    %two = arith.constant 2 : index
    %map = quant_gpu.tensor_map %x : memref<?x256xf16> for !quant_gpu.tile<8x128xf16, swizzled> -> !llvm.ptr
    gpu.launch clusters(%cx, %cy, %cz) in (%dx = %two, %dy = %n, %dz = %n)
        blocks(%bx, %by, %bz) in (%gx = %two, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
      nvvm.prefetch tensormap, %map : !llvm.ptr
      gpu.terminator
    } {quant_gpu.schedule = #schedule, quant_gpu.problem = array<i64: 256, 64, 8576, -1>}
    return
  }
}

// -----

// CHECK-LABEL: module @no_launches {
// CHECK-NOT: gpu.module
module @no_launches {
}
