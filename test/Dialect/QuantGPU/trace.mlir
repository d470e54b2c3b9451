// RUN: quant-opt %s --quant-gpu-trace --cse --split-input-file | FileCheck %s

!tile = !quant_gpu.tile<8x128xf16, swizzled>
!ring = !quant_gpu.ring<2 of !tile>
!sums = vector<1x4xf32>

// The clock is read at each phase, and never in the loop over steps.
// CHECK-LABEL: func @roles
// CHECK: %[[TRACE:.+]] = memref.alloc() {quant_gpu.trace}
// CHECK: %[[START:.+]] = nvvm.read.ptx.sreg.globaltimer
// CHECK-NEXT: quant_gpu.start_successor
// CHECK: quant_gpu.specialize
// CHECK: memref.store %[[START]], %[[TRACE]]
// CHECK: nvvm.read.ptx.sreg.smid
// CHECK: scf.for %[[SEGMENT:[a-z0-9_]+]] =
// CHECK: %[[FIRST:.+]] = arith.addi %[[SEGMENT]],
// CHECK: arith.cmpi eq, %[[FIRST]],
// CHECK: scf.if
// CHECK-NEXT: quant_gpu.ring.get %{{.+}}[%[[FIRST]]]
// CHECK-NEXT: nvvm.read.ptx.sreg.globaltimer
// CHECK: scf.for
// CHECK-NEXT: arith.addi
// CHECK-NEXT: quant_gpu.ring.get
// CHECK-NEXT: quant_gpu.warpgroup_mma
// CHECK-NEXT: scf.yield
// CHECK-NEXT: }
// CHECK-NEXT: quant_gpu.mma_wait 0
// CHECK-NEXT: %[[LAST:.+]] = nvvm.read.ptx.sreg.globaltimer
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK-NOT: globaltimer
// CHECK: memref.store %[[LAST]], %[[TRACE]]
// CHECK: %[[END:.+]] = nvvm.read.ptx.sreg.globaltimer
// CHECK: memref.store %[[END]], %[[TRACE]]
// CHECK: producers
// CHECK: quant_gpu.await_predecessor
// CHECK-NEXT: %[[WAITED:.+]] = nvvm.read.ptx.sreg.globaltimer
// CHECK: memref.store %[[WAITED]], %[[TRACE]]
// CHECK: nvvm.read.ptx.sreg.globaltimer
// CHECK-NEXT: scf.for
// CHECK-NEXT: quant_gpu.ring.put
// CHECK-NEXT: }
// CHECK-NEXT: nvvm.read.ptx.sreg.globaltimer
func.func @roles(%x: memref<8x128xf16>, %a: vector<4x4x2xf16>, %init: !sums, %i: i32, %j: i32, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.start_successor
    %ring = quant_gpu.ring.create warps 4 : !ring
    quant_gpu.specialize warps 4 {
      scf.for %segment = %i to %j step %i : i32 {
        %0 = scf.for %k = %i to %j step %i iter_args(%sums = %init) -> !sums : i32 {
          %step = arith.addi %segment, %k : i32
          %tile = quant_gpu.ring.get %ring[%step] : !ring
          %next = quant_gpu.warpgroup_mma async %a, %tile[%i], %sums : vector<4x4x2xf16>, !tile, !sums
          scf.yield %next : !sums
        }
        %1 = quant_gpu.mma_wait 0, %0 : !sums
        quant_gpu.await_predecessor
      }
    } producers {
      quant_gpu.await_predecessor
      scf.for %step = %i to %j step %i : i32 {
        quant_gpu.ring.put %ring[%step], %x[%i, %i] zero_fill : !ring, memref<8x128xf16>
      }
    }
    gpu.terminator
  }
  return
}

// -----

// CHECK-LABEL: func @general
// CHECK: nvvm.read.ptx.sreg.globaltimer
// CHECK: quant_gpu.await_predecessor
// CHECK-NEXT: nvvm.read.ptx.sreg.globaltimer
// CHECK: memref.store %arg1, %arg0
// CHECK-NEXT: nvvm.read.ptx.sreg.globaltimer
func.func @general(%y: memref<f32>, %value: f32, %n: index) attributes {quant_ext.initializer = @prepare} {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.await_predecessor
    memref.store %value, %y[] : memref<f32>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @prepare
// CHECK-NOT: globaltimer
func.func @prepare(%y: memref<f32>, %value: f32, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %value, %y[] : memref<f32>
    gpu.terminator
  }
  return
}
