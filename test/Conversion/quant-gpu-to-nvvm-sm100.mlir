// RUN: quant-opt %s --quant-gpu-to-nvvm=chip=sm_100a | FileCheck %s --implicit-check-not=quant_gpu.

// A shared-memory descriptor has 1 at bit 46, the stride of 8 lines at bit 32 and the stride
// along K at bit 16, both in units of 16 bytes. Those are 128 bytes, and 2048 for codes.
// An instruction descriptor has E2M1 = 1 at bits 7 and 10, N / 8 = 16 at bit 17, UE8M0 at bit 23,
// M / 128 = 1 at bit 27, and the first scale's byte at bits 4 and 29.

// Each operand has two tiles of scales, one for each half of K. Only the first step overwrites.
// CHECK-LABEL: func @nvfp4
// CHECK: nvvm.tcgen05.fence <after>
// CHECK: nvvm.elect.sync
// CHECK: %[[SCALES:.+]] = arith.ori %{{.+}}, %c[[#0x400800000000]]_i64
// CHECK: nvvm.tcgen05.cp %{{.+}}, %[[SCALES]] {{.*}}warpx4{{.*}}shape_32x128b
// CHECK-COUNT-3: nvvm.tcgen05.cp
// CHECK: %[[A:.+]] = arith.ori %{{.+}}, %c[[#0x400800800000]]_i64
// CHECK: %[[B:.+]] = arith.ori %{{.+}}, %c[[#0x400800800000]]_i64
// CHECK: %[[ADDS:.+]] = arith.cmpi ne, %{{.+}}, %c0_i32
// CHECK: nvvm.tcgen05.mma.block_scale %{{.+}}, %[[A]], %[[B]], %c[[#0x08200480]]_i32{{[_0-9]*}}, %[[ADDS]], {{.*}}block16{{.*}}mxf4nvf4
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}}, %c[[#0x08200480]]_i32{{[_0-9]*}}, %true
// CHECK: nvvm.tcgen05.commit
func.func @nvfp4(%n: index, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 1 at 0 barriers 32768 : <2 of <1x1x2304xi32>>
    %memory = quant_gpu.tensor_memory.create barriers 32832 : !quant_gpu.tensor_memory
    %panel = quant_gpu.ring.get %ring[%i] : <2 of <1x1x2304xi32>>
    quant_gpu.tensor_memory.mma %memory, %panel, %panel, %i record(<code = f4E2M1FN, group = 16, scale = f8E4M3FN>)
        : <1x1x2304xi32>
    quant_gpu.ring.release %ring[%i] after_mma : <2 of <1x1x2304xi32>>
    gpu.terminator
  }
  return
}

// One tile of scales serves both halves, the second from byte 2.
// CHECK-LABEL: func @mxfp4
// CHECK-COUNT-2: nvvm.tcgen05.cp
// CHECK-NOT: nvvm.tcgen05.cp
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}}, %c[[#0x08a00480]]_i32{{.*}}block32{{.*}}<mxf4>
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}}, %c[[#0x48a004a0]]_i32{{[_0-9]*}}, %true
func.func @mxfp4(%n: index, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 1 at 0 barriers 32768 : <2 of <1x1x2176xi32>>
    %memory = quant_gpu.tensor_memory.create barriers 32832 : !quant_gpu.tensor_memory
    %panel = quant_gpu.ring.get %ring[%i] : <2 of <1x1x2176xi32>>
    quant_gpu.tensor_memory.mma %memory, %panel, %panel, %i record(<code = f4E2M1FN, group = 32, scale = f8E8M0FNU>)
        : <1x1x2176xi32>
    quant_gpu.ring.release %ring[%i] after_mma : <2 of <1x1x2176xi32>>
    gpu.terminator
  }
  return
}

// The memory is freed only behind a barrier that follows every warp's loads.
// CHECK-LABEL: func @life_cycle
// CHECK: nvvm.tcgen05.alloc %{{.+}}, %c256_i32
// CHECK: nvvm.tcgen05.relinquish_alloc_permit
// CHECK: nvvm.tcgen05.commit
// CHECK: nvvm.mbarrier.try_wait
// CHECK: nvvm.tcgen05.fence <after>
// CHECK-COUNT-2: nvvm.tcgen05.ld {{.*}}shape_16x256b{{.*}} vector<64xi32>
// CHECK: nvvm.tcgen05.wait <load>
// CHECK: nvvm.tcgen05.fence <before>
// CHECK: nvvm.barrier id = %{{.+}} number_of_threads = %c128_i32
// CHECK: nvvm.tcgen05.dealloc %{{.+}}, %c256_i32
func.func @life_cycle(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %memory = quant_gpu.tensor_memory.create barriers 0 : !quant_gpu.tensor_memory
    %sums = quant_gpu.tensor_memory.load %memory : vector<2x16x4xf32>
    gpu.terminator
  }
  return
}
