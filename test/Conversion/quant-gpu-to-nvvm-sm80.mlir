// RUN: quant-opt %s --quant-gpu-to-nvvm=chip=sm_80 \
// RUN:   | FileCheck %s --implicit-check-not="{{quant_gpu\.|bulk|expect_tx|try_wait|elect\.sync}}"

!input = !quant_gpu.tile<16x128xf16, swizzled>
!records = !quant_gpu.tile<2x4x268xi32>

// The lanes copy 16 bytes of each chunk at a time, and each arrives when its copies have landed.
// CHECK-LABEL: func @records
// CHECK: nvvm.mbarrier.init %{{.+}}, %c32_i32
// CHECK: scf.for {{.*}} step %c512_i32
// CHECK-COUNT-2: nvvm.cp.async.shared.global %{{.+}}, 16, cache = cg :
// CHECK: nvvm.cp.async.mbarrier.arrive {{.*}}noinc = true
func.func @records(%n: index, %w: memref<4x9x268xi32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 at 0 barriers 32768 : <2 of !records>
    quant_gpu.ring.put %ring[%i], %w[%i, %i, %i] read_once : <2 of !records>, memref<4x9x268xi32>
    %tile = quant_gpu.ring.get %ring[%i] : <2 of !records>
    gpu.terminator
  }
  return
}

// A piece outside the matrix reads 0 bytes, which fills it with zeros.
// CHECK-LABEL: func @input
// CHECK: %[[INSIDE:.+]] = arith.extui %{{.+}} : i1 to i32
// CHECK: %[[BYTES:.+]] = arith.{{muli|shli}} %[[INSIDE]],
// CHECK: nvvm.cp.async.shared.global %{{.+}}, 16, cache = cg, %[[BYTES]] :
// CHECK: nvvm.cp.async.mbarrier.arrive
func.func @input(%n: index, %x: memref<?x256xf16>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 at 0 barriers 32768 : <2 of !input>
    quant_gpu.ring.put %ring[%i], %x[%i, %i] zero_fill : <2 of !input>, memref<?x256xf16>
    gpu.terminator
  }
  return
}
