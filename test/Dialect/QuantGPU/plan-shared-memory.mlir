// RUN: quant-opt %s --quant-gpu-plan-shared-memory=chip=sm_90a --split-input-file --verify-diagnostics | FileCheck %s

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, occupancy = 2>

// The swizzled ring comes first. A slot of 1072 bytes takes 1152, and each has two barriers.
// CHECK-LABEL: func @side_by_side
// CHECK: %[[BYTES:.+]] = arith.constant [[#TOTAL: == 232448]] : i32
// CHECK: gpu.launch {{.*}} dynamic_shared_memory_size %[[BYTES]]
// CHECK-NEXT: quant_gpu.ring.create warps 4 at 4096 barriers [[#TOTAL - 80]] :
// CHECK-NEXT: quant_gpu.ring.create warps 4 at 0 barriers [[#TOTAL - 32]] :
// CHECK-NEXT: quant_gpu.mailbox.create warps 4 cluster 2 at [[#4096 + 3456]] barriers [[#TOTAL - 88]] :
func.func @side_by_side(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %records = quant_gpu.ring.create warps 4 : <3 of <1x1x268xi32>>
    %input = quant_gpu.ring.create warps 4 : <2 of <8x128xf16, swizzled>>
    %box = quant_gpu.mailbox.create warps 4 cluster 2 : <128>
    gpu.terminator
  }
  return
}

// Half an SM does not hold 64 KiB twice.
// CHECK-LABEL: func @over_the_rings
// CHECK: arith.constant 115584 : i32
// CHECK: quant_gpu.mailbox.create warps 4 cluster 2 at 0 barriers {{[0-9]+}} over_rings
func.func @over_the_rings(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %input = quant_gpu.ring.create warps 4 : <2 of <128x128xf16, swizzled>>
    %box = quant_gpu.mailbox.create warps 4 cluster 2 : <4096>
    gpu.terminator
  } {quant_gpu.schedule = #schedule}
  return
}

// CHECK-LABEL: func @nothing_shared
// CHECK-NOT: dynamic_shared_memory_size
func.func @nothing_shared(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.terminator
  }
  return
}

// -----

func.func @too_large(%n: index) {
  // expected-error @+1 {{expected a kernel that fits in 232448 bytes of shared memory, got one that needs 262208}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %input = quant_gpu.ring.create warps 4 : <4 of <256x128xf16, swizzled>>
    gpu.terminator
  }
  return
}

// -----

func.func @two_mailboxes(%n: index) {
  // expected-error @+1 {{expected at most one mailbox, got 2}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %first = quant_gpu.mailbox.create warps 4 cluster 1 : <128>
    %second = quant_gpu.mailbox.create warps 4 cluster 1 : <128>
    gpu.terminator
  }
  return
}
