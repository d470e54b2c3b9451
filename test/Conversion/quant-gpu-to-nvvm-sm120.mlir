// RUN: quant-opt %s --quant-gpu-to-nvvm=chip=sm_120a | FileCheck %s --implicit-check-not=quant_gpu.

// Four scales fill a word, so the byte selector must be 0.
// CHECK-LABEL: func @nvfp4
// CHECK-SAME: %[[SA:[a-z0-9_]+]]: i32, %[[SB:[a-z0-9_]+]]: i32
// CHECK: nvvm.mma.block_scale
// CHECK-SAME: scaleA[%[[SA]], %c0_i16{{[_0-9]*}}, %c0_i16{{[_0-9]*}}] scaleB[%[[SB]], %c0_i16{{[_0-9]*}}, %c0_i16{{[_0-9]*}}]
// CHECK-SAME: <ue4m3>{{.*}}<mxf4nvf4>{{.*}}<x4>{{.*}}<m = 16, n = 8, k = 64>
func.func @nvfp4(%n: index, %a: vector<4xi32>, %b: vector<2xi32>, %sums: vector<4xf32>, %sa: i32, %sb: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %0 = quant_gpu.scaled_mma %a, %b, %sums scales f8E4M3FN %sa, %sb half 1 : vector<4xi32>, vector<2xi32>, vector<4xf32>
    gpu.terminator
  }
  return
}

// The second half of K takes the upper two bytes.
// CHECK-LABEL: func @mxfp4
// CHECK-SAME: %[[SA:[a-z0-9_]+]]: i32, %[[SB:[a-z0-9_]+]]: i32
// CHECK: nvvm.mma.block_scale
// CHECK-SAME: scaleA[%[[SA]], %c2_i16{{[_0-9]*}}, %c0_i16{{[_0-9]*}}] scaleB[%[[SB]], %c2_i16{{[_0-9]*}}, %c0_i16{{[_0-9]*}}]
// CHECK-SAME: <ue8m0>{{.*}}<mxf4>{{.*}}<x2>{{.*}}<m = 16, n = 8, k = 64>
func.func @mxfp4(%n: index, %a: vector<4xi32>, %b: vector<2xi32>, %sums: vector<4xf32>, %sa: i32, %sb: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %0 = quant_gpu.scaled_mma %a, %b, %sums scales f8E8M0FNU %sa, %sb half 1 : vector<4xi32>, vector<2xi32>, vector<4xf32>
    gpu.terminator
  }
  return
}
