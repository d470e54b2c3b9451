// RUN: quant-opt %s --quant-gpu-place-dependency-wait \
// RUN:   | FileCheck %s --implicit-check-not=await_predecessor --implicit-check-not=start_successor
// RUN: quant-opt %s --quant-gpu-place-dependency-wait --quant-gpu-place-dependency-wait \
// RUN:   | FileCheck %s --implicit-check-not=await_predecessor --implicit-check-not=start_successor

#half = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, occupancy = 2>
#whole = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
!ring = !quant_gpu.ring<2 of <1x4x268xi32>>
!records = memref<4x4x268xi32>

// CHECK-LABEL: func @roles
// CHECK: gpu.launch
// CHECK-NEXT: quant_gpu.start_successor
// CHECK: quant_gpu.ring.get
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK-NEXT: memref.store
// CHECK: } producers {
// CHECK-NEXT: quant_gpu.ring.put {{.*}} invariant
// CHECK-NEXT: }, {
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK-NEXT: scf.for
func.func @roles(%n: index, %w: !records, %y: memref<i32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 : !ring
    quant_gpu.specialize warps 4 {
      %tile = quant_gpu.ring.get %ring[%i] : !ring
      memref.store %i, %y[] : memref<i32>
    } producers {
      quant_gpu.ring.put %ring[%i], %w[%i, %i, %i] invariant : !ring, !records
    }, {
      scf.for %step = %i to %i step %i : i32 {
        quant_gpu.ring.put %ring[%step], %w[%i, %i, %i] : !ring, !records
      }
    }
    gpu.terminator
  } {quant_gpu.schedule = #half}
  return
}

// CHECK-LABEL: func @consumers_always_wait
// CHECK: quant_gpu.start_successor
// CHECK: quant_gpu.await_predecessor
// CHECK: } producers {
func.func @consumers_always_wait(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.specialize warps 4 {
      %0 = quant_gpu.warp_id
    } producers {
      %0 = quant_gpu.warp_id
    }
    gpu.terminator
  } {quant_gpu.schedule = #half}
  return
}

// CHECK-LABEL: func @load_beside_the_roles
// CHECK: quant_gpu.start_successor
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK-NEXT: memref.load
func.func @load_beside_the_roles(%n: index, %y: memref<i32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %i = memref.load %y[] : memref<i32>
    quant_gpu.specialize warps 4 {
      memref.store %i, %y[] : memref<i32>
    } producers {
      %0 = quant_gpu.warp_id
    }
    gpu.terminator
  } {quant_gpu.schedule = #half}
  return
}

// The first two are sure not to be followed by blocks of half an SM.

// CHECK-LABEL: func @no_roles
// CHECK: gpu.launch
// CHECK-NEXT: quant_gpu.start_successor
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK-NEXT: memref.store
// CHECK: gpu.launch
// CHECK-NEXT: quant_gpu.start_successor
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK: gpu.launch
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK: gpu.launch
// CHECK-NEXT: quant_gpu.await_predecessor
func.func @no_roles(%n: index, %y: memref<i32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %i, %y[] : memref<i32>
    gpu.terminator
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %i, %y[] : memref<i32>
    gpu.terminator
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %i, %y[] : memref<i32>
    gpu.terminator
  } {quant_gpu.schedule = #whole}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %i, %y[] : memref<i32>
    gpu.terminator
  }
  return
}

// In front of such blocks, a kernel takes the slightly larger half of every SM.
// CHECK-LABEL: func @fills_the_card
// CHECK: %[[BLOCKS:.+]] = arith.maxui %{{.+}}, %c132
// CHECK: gpu.launch blocks({{.*}}) in (%{{[a-z0-9_]+}} = %[[BLOCKS]], {{.*}} dynamic_shared_memory_size %c115840_i32
// CHECK-NEXT: quant_gpu.start_successor
// CHECK-NEXT: quant_gpu.await_predecessor
// CHECK: scf.if
// CHECK-NEXT: memref.store
// CHECK: nvvm.nanosleep
// CHECK: quant_gpu.start_successor
// CHECK-NEXT: quant_gpu.await_predecessor
func.func @fills_the_card(%n: index, %y: memref<i32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %i, %y[] : memref<i32>
    gpu.terminator
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    memref.store %i, %y[] : memref<i32>
    gpu.terminator
  } {quant_gpu.schedule = #half}
  return
}
