// RUN: quant-opt %s --quant-gpu-to-nvvm --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=" quant_gpu."

!input = !quant_gpu.tile<16x128xf16, swizzled>
!records = !quant_gpu.tile<2x4x268xi32>

// CHECK-LABEL: func @roles
// CHECK: nvvm.griddepcontrol launch_dependents
// CHECK: nvvm.fence.mbarrier.init
// CHECK: nvvm.barrier0
// CHECK: %[[WARP:.+]] = nvvm.shfl.sync idx
// CHECK: %[[CONSUMES:.+]] = arith.cmpi ult, %[[WARP]], %c8_i32
// CHECK: scf.if %[[CONSUMES]]
// CHECK-NEXT: nvvm.setmaxregister increase 232
// CHECK-NEXT: nvvm.griddepcontrol wait
// CHECK: } else {
// CHECK-NEXT: nvvm.setmaxregister decrease 40
// CHECK: %[[PRODUCES:.+]] = arith.cmpi eq, %[[WARP]], %c8_i32
// CHECK: scf.if %[[PRODUCES]]
// CHECK-NEXT: llvm.inline_asm has_side_effects {{.*}}"", "=r,0"
func.func @roles(%n: index, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.start_successor
    quant_gpu.specialize warps 8 registers [232, 40] {
      quant_gpu.await_predecessor
    } producers {
      %0 = quant_gpu.pin %i
    }
    gpu.terminator
  }
  return
}

// A put waits for its slot, and one lane copies each of the two chunks.
// CHECK-LABEL: func @ring_of_records
// CHECK-COUNT-4: nvvm.mbarrier.init
// CHECK: nvvm.mbarrier.try_wait
// CHECK: %[[ELECTED:.+]] = nvvm.elect.sync
// CHECK: scf.if %[[ELECTED]]
// CHECK-DAG: nvvm.mbarrier.arrive.expect_tx %[[FULL:[a-z0-9_]+]],
// CHECK-DAG: %[[HINT:.+]] = llvm.inline_asm {{.*}}L2::evict_first
// CHECK-COUNT-2: nvvm.cp.async.bulk.shared.cluster.global %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %[[FULL]], {{.*}} l2_cache_hint = %[[HINT]]
// CHECK: nvvm.mbarrier.try_wait
// CHECK: llvm.load %{{.+}} {alignment = 16 : i64} : !llvm.ptr<3> -> vector<4xi32>
// CHECK: llvm.inline_asm has_side_effects {{.*}}mbarrier.arrive.shared
func.func @ring_of_records(%n: index, %w: memref<4x9x268xi32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 at 0 barriers 32768 : <2 of !records>
    quant_gpu.ring.put %ring[%i], %w[%i, %i, %i] read_once : <2 of !records>, memref<4x9x268xi32>
    %tile = quant_gpu.ring.get %ring[%i] : <2 of !records>
    %words = quant_gpu.load_record %tile[%i, %i] byte %i : !records -> vector<4xi32>
    quant_gpu.ring.release %ring[%i] : <2 of !records>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @ring_of_inputs
// CHECK-SAME: %[[X:[a-z0-9_]+]]: memref
// CHECK: %[[MAP:.+]] = quant_gpu.tensor_map %[[X]] : {{.*}} for !quant_gpu.tile<16x128xf16, swizzled>
// CHECK-NEXT: gpu.launch
// CHECK: nvvm.prefetch tensormap, %[[MAP]]
// CHECK: nvvm.mbarrier.arrive.expect_tx %[[FULL:[a-z0-9_]+]], %c4096_i32
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global %{{[a-z0-9_]+}}, %[[MAP]], %[[FULL]],
// CHECK-NOT: l2_cache_hint
// CHECK: nvvm.ldmatrix {{.*}} num = 4
func.func @ring_of_inputs(%n: index, %x: memref<?x256xf16>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 at 0 barriers 32768 : <2 of !input>
    quant_gpu.ring.put %ring[%i], %x[%i, %i] zero_fill : <2 of !input>, memref<?x256xf16>
    %tile = quant_gpu.ring.get %ring[%i] : <2 of !input>
    %b0, %b1 = quant_gpu.load_fragments %tile[8, %i] : !input -> vector<2x2xf16>
    gpu.terminator
  }
  return
}

// In f16, 0x6400 is 1024 and 0x5400 is 64: the units of bits 0 and 4 are then 1.
// CHECK-LABEL: func @decode
// CHECK-DAG: %[[LOW:.+]] = arith.constant [[#0x000f000f]] : i32
// CHECK-DAG: %[[HIGH:.+]] = arith.constant [[#0x00f000f0]] : i32
// CHECK-DAG: %[[BIAS_1024:.+]] = arith.constant [[#0x64006400]] : i32
// CHECK-DAG: %[[BIAS_64:.+]] = arith.constant [[#0x54005400]] : i32
// CHECK-DAG: llvm.inline_asm {{.*}}"lop3.b32 {{.*}}, %[[LOW]], %[[BIAS_1024]] :
// CHECK-DAG: llvm.inline_asm {{.*}}"lop3.b32 {{.*}}, %[[HIGH]], %[[BIAS_64]] :
// CHECK: nvvm.mma.sync {{.*}}shape = #nvvm.shape<m = 16, n = 8, k = 16>
func.func @decode(%n: index, %word: i32, %a: vector<4x2xf16>, %b: vector<2x2xf16>, %sums: vector<4xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %first = quant_gpu.decode ui4 in %word shift 0 column 0 unit 0 : vector<2xf16>
    %second = quant_gpu.decode ui4 in %word shift 4 column 1 unit 0 : vector<2xf16>
    %next = quant_gpu.mma %a, %b, %sums : vector<4x2xf16>, vector<2x2xf16>, vector<4xf32>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @decode_subnormal
// CHECK: %[[SHIFTED:.+]] = arith.shrui %{{.+}}, %c8_i32
// CHECK: arith.andi %[[SHIFTED]], %c[[#0x000f000f]]_i32
// CHECK-NOT: lop3
func.func @decode_subnormal(%n: index, %word: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %pair = quant_gpu.decode ui4 in %word shift 8 column 0 unit -24 : vector<2xf16>
    gpu.terminator
  }
  return
}

// The last code's magnitude and sign are put together with the third's, and then move up a byte.
// CHECK-LABEL: func @decode_fp4
// CHECK-DAG: %[[MAGNITUDES:.+]] = arith.shrui %{{.+}}, %c3_i32
// CHECK-DAG: %[[SIGNS:.+]] = arith.shli %{{.+}}, %c7_i32
// CHECK: %[[BOTH:.+]] = llvm.inline_asm {{.*}}lop3{{.*}} %[[SIGNS]], %c-[[#0x7f7f7f80]]_i32, %[[MAGNITUDES]]
// CHECK: %[[MOVED:.+]] = arith.shli %[[BOTH]], %c8_i32
// CHECK: arith.andi %[[MOVED]], %c-[[#0x71ff7200]]_i32
func.func @decode_fp4(%n: index, %word: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %pair = quant_gpu.decode f4E2M1FN in %word shift 12 column 0 unit -14 : vector<2xf16>
    gpu.terminator
  }
  return
}

// The weights are pinned above the fence, and the sums below the wait.
// CHECK-LABEL: func @batches
// CHECK-COUNT-16: llvm.inline_asm has_side_effects {{.*}}"", "=r,0"
// CHECK: nvvm.wgmma.fence.aligned
// CHECK-COUNT-4: "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16
// CHECK: nvvm.wgmma.commit.group.sync.aligned
// CHECK-NEXT: nvvm.wgmma.wait.group.sync.aligned 0
// CHECK: nvvm.wgmma.commit.group.sync.aligned
// CHECK-NOT: nvvm.wgmma.wait.group.sync.aligned 0
// CHECK: nvvm.wgmma.wait.group.sync.aligned 1
// CHECK: nvvm.wgmma.wait.group.sync.aligned 0
// CHECK-COUNT-8: llvm.inline_asm has_side_effects {{.*}}"", "=f,0"
func.func @batches(%n: index, %a: vector<4x4x2xf16>, %sums: vector<2x4xf32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 at 0 barriers 32768 : <2 of !input>
    %tile = quant_gpu.ring.get %ring[%i] : <2 of !input>
    %0 = quant_gpu.warpgroup_mma %a, %tile[%i], %sums : vector<4x4x2xf16>, !input, vector<2x4xf32>
    %1 = quant_gpu.warpgroup_mma async %a, %tile[%i], %0 : vector<4x4x2xf16>, !input, vector<2x4xf32>
    quant_gpu.mma_wait 1
    %2 = quant_gpu.mma_wait 0, %1 : vector<2x4xf32>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @mailbox_in_a_block
// CHECK-NOT: nvvm.{{m?barrier|cluster}}
// CHECK: llvm.store
// CHECK: nvvm.barrier id = %{{.+}} number_of_threads = %c128_i32
// CHECK: llvm.load
func.func @mailbox_in_a_block(%n: index, %sums: vector<4xf32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %box = quant_gpu.mailbox.create warps 4 cluster 1 at 0 barriers 32768 : <128>
    quant_gpu.mailbox.open %box : <128>
    quant_gpu.mailbox.send %box[%i] rank %i, %sums : <128>, vector<4xf32>
    quant_gpu.mailbox.wait %box, %i : <128>
    %read = quant_gpu.mailbox.read %box[%i] : <128> -> vector<4xf32>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @mailbox_over_rings
// CHECK: nvvm.barrier id
// CHECK: llvm.store
// CHECK: nvvm.barrier id
// CHECK: llvm.load
func.func @mailbox_over_rings(%n: index, %sums: vector<4xf32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %box = quant_gpu.mailbox.create warps 4 cluster 1 at 0 barriers 32768 over_rings : <128>
    quant_gpu.mailbox.open %box : <128>
    quant_gpu.mailbox.send %box[%i] rank %i, %sums : <128>, vector<4xf32>
    quant_gpu.mailbox.wait %box, %i : <128>
    %read = quant_gpu.mailbox.read %box[%i] : <128> -> vector<4xf32>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @mailbox_in_a_cluster
// CHECK: nvvm.mbarrier.init
// CHECK: nvvm.fence.mbarrier.init
// CHECK: nvvm.cluster.arrive
// CHECK: nvvm.cluster.wait
// CHECK-COUNT-2: nvvm.mapa
// CHECK: "st.async
// CHECK: nvvm.mbarrier.arrive.expect_tx
// CHECK: nvvm.mbarrier.try_wait
// CHECK: llvm.load
func.func @mailbox_in_a_cluster(%n: index, %sums: vector<4xf32>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %box = quant_gpu.mailbox.create warps 4 cluster 2 at 0 barriers 32768 : <128>
    quant_gpu.mailbox.open %box : <128>
    quant_gpu.mailbox.send %box[%i] rank %i, %sums : <128>, vector<4xf32>
    quant_gpu.mailbox.wait %box, %i : <128>
    %read = quant_gpu.mailbox.read %box[%i] : <128> -> vector<4xf32>
    gpu.terminator
  }
  return
}

// -----

func.func @outside() {
  // expected-error @+1 {{expected to be in a gpu.launch}}
  %0 = quant_gpu.warp_id
  return
}

// -----

func.func @unplanned(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{expected planned shared memory}}
    %box = quant_gpu.mailbox.create warps 4 cluster 1 : <128>
    gpu.terminator
  }
  return
}

// -----

func.func @passed_in(%n: index, %box: !quant_gpu.mailbox<128>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{expected an operand straight from its creator}}
    quant_gpu.mailbox.open %box : <128>
    gpu.terminator
  }
  return
}

// -----

func.func @local_source(%n: index, %x: memref<1x64xf16>, %i: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ring = quant_gpu.ring.create warps 4 at 0 barriers 32768 : <2 of <1x64xf16>>
    %view = memref.cast %x : memref<1x64xf16> to memref<?x64xf16>
    // expected-error @+1 {{expected a source from outside the launch}}
    quant_gpu.ring.put %ring[%i], %view[%i, %i] zero_fill : <2 of <1x64xf16>>, memref<?x64xf16>
    gpu.terminator
  }
  return
}
