// RUN: quant-opt %s --quant-gpu-prefetch --quant-gpu-prefetch | FileCheck %s --implicit-check-not=quant_gpu.prefetch

// Only the small vector is fetched, and only its whole pieces of 16 bytes.
// CHECK-LABEL: func @operands
// CHECK-SAME: %[[BIAS:[a-z0-9_]+]]: memref<100xf16>
// CHECK: arith.constant 192 : i32
// CHECK: quant_gpu.prefetch %[[BIAS]][
// CHECK: quant_gpu.await_predecessor
func.func @operands(%n: index, %bias: memref<100xf16>, %matrix: memref<4x100xf16>, %long: memref<1000000xf16>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.await_predecessor
    %0 = memref.load %bias[%n] : memref<100xf16>
    %1 = memref.load %matrix[%n, %n] : memref<4x100xf16>
    %2 = memref.load %long[%n] : memref<1000000xf16>
    gpu.terminator
  }
  return
}
