// RUN: quant-opt %s --quant-gpu-specialize-warps --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=quant_gpu.stage

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
#large = #quant_ext.schedule<family = tile, rows = 256, records = 1, warps_n = 8, scaling = fragment>
!input = !quant_gpu.tile<8x128xf16, swizzled>
!records = !quant_gpu.tile<1x4x268xi32>

// Four warps multiply and two copy. A producer repeats only what its copy needs.
// CHECK-LABEL: func @two_copies
// CHECK-SAME: %[[X:[a-z0-9_]+]]: memref<?x512xf16>, %[[COUNT:[a-z0-9_]+]]: i32, %[[W:[a-z0-9_]+]]:
// CHECK: %[[THREADS:.+]] = arith.constant 192 : index
// CHECK: gpu.launch {{.*}} threads({{.*}}) in (%{{[a-z0-9_]+}} = %[[THREADS]],
// CHECK-DAG: quant_gpu.mailbox.create
// CHECK-DAG: %[[WEIGHTS:.+]] = quant_gpu.ring.create warps 4 : <3 of <1x4x268xi32>>
// CHECK-DAG: %[[INPUTS:.+]] = quant_gpu.ring.create warps 4 : <2 of <8x128xf16, swizzled>>
// CHECK: quant_gpu.specialize warps 4 {
// CHECK: scf.for
// CHECK-DAG: %[[W_TILE:.+]] = quant_gpu.ring.get %[[WEIGHTS]][
// CHECK-DAG: %[[X_TILE:.+]] = quant_gpu.ring.get %[[INPUTS]][
// CHECK-DAG: quant_gpu.load_record %[[W_TILE]][
// CHECK-DAG: quant_gpu.load_fragments %[[X_TILE]][
// CHECK-DAG: quant_gpu.ring.release %[[WEIGHTS]][
// CHECK-DAG: quant_gpu.ring.release %[[INPUTS]][
// CHECK: } producers {
// CHECK: scf.for %[[I:.+]] = %{{.+}} to %[[COUNT]]
// CHECK-NOT: arith.shli
// CHECK: quant_gpu.ring.put %[[WEIGHTS]][%{{.+}}], %[[W]][%[[I]], {{.*}} invariant read_once :
// CHECK: }, {
// CHECK: scf.for %[[I:.+]] = %{{.+}} to %[[COUNT]]
// CHECK: %[[K:.+]] = arith.shli %[[I]],
// CHECK: quant_gpu.ring.put %[[INPUTS]][%{{.+}}], %[[X]][%{{.+}}, %[[K]]] zero_fill :
func.func @two_copies(%n: index, %x: memref<?x512xf16>, %count: i32, %w: memref<4x4x268xi32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %box = quant_gpu.mailbox.create warps 4 cluster 1 : <128>
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c7 = arith.constant 7 : i32
    scf.for %i = %c0 to %count step %c1 : i32 {
      %k = arith.shli %i, %c7 : i32
      %records = quant_gpu.stage %w[%i, %c0, %c0] invariant read_once stages 3 : memref<4x4x268xi32> -> !records
      %input = quant_gpu.stage %x[%c0, %k] zero_fill stages 2 : memref<?x512xf16> -> !input
      %words = quant_gpu.load_record %records[%c0, %c0] byte %c0 : !records -> vector<4xi32>
      %b0, %b1 = quant_gpu.load_fragments %input[0, %c0] : !input -> vector<2x2xf16>
    }
    gpu.terminator
  } {quant_gpu.schedule = #schedule}
  return
}

// Steps count on across tiles of any length. Large sums take registers from a whole warpgroup of
// producers.
// CHECK-LABEL: func @nested_loops
// CHECK: arith.constant 384 : index
// CHECK: quant_gpu.specialize warps 8 registers [{{[0-9]+, [0-9]+}}] {
// CHECK: scf.for %[[I:[a-z0-9_]+]] = {{.*}} iter_args(%[[BEFORE:[a-z0-9_]+]] =
// CHECK: %[[AFTER:.+]] = arith.addi %[[BEFORE]], %[[I]]
// CHECK: scf.for %[[J:[a-z0-9_]+]] =
// CHECK: %[[STEP:.+]] = arith.addi %[[J]], %[[BEFORE]]
// CHECK: quant_gpu.ring.get %{{.+}}[%[[STEP]]]
// CHECK: quant_gpu.warpgroup_mma
// CHECK: quant_gpu.ring.release %{{.+}}[%[[STEP]]] :
// CHECK: scf.yield %[[AFTER]]
// CHECK: } producers {
// CHECK: scf.for %[[I:[a-z0-9_]+]] = {{.*}} iter_args(%[[BEFORE:[a-z0-9_]+]] =
// CHECK: %[[AFTER:.+]] = arith.addi %[[BEFORE]], %[[I]]
// CHECK: scf.for %[[J:[a-z0-9_]+]] =
// CHECK: %[[STEP:.+]] = arith.addi %[[J]], %[[BEFORE]]
// CHECK: quant_gpu.ring.put %{{.+}}[%[[STEP]]],
func.func @nested_loops(%n: index, %x: memref<?x512xf16>, %count: i32, %a: vector<4x4x2xf16>, %sums: vector<1x4xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    scf.for %i = %c0 to %count step %c1 : i32 {
      scf.for %j = %c0 to %i step %c1 : i32 {
        %tile = quant_gpu.stage %x[%i, %j] zero_fill stages 2 : memref<?x512xf16> -> !input
        %next = quant_gpu.warpgroup_mma %a, %tile[%c0], %sums : vector<4x4x2xf16>, !input, vector<1x4xf32>
      }
    }
    gpu.terminator
  } {quant_gpu.schedule = #large}
  return
}

// CHECK-LABEL: func @no_copies
// CHECK-NOT: quant_gpu.specialize
func.func @no_copies(%n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.terminator
  } {quant_gpu.schedule = #schedule}
  return
}

// -----

func.func @under_a_branch(%n: index, %x: memref<?x512xf16>, %count: i32, %if: i1) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    scf.if %if {
      // expected-error @+1 {{expected only loops that count an i32 by one around it, got scf.if}}
      %tile = quant_gpu.stage %x[%count, %count] zero_fill stages 2 : memref<?x512xf16> -> <8x128xf16, swizzled>
    }
    gpu.terminator
  }
  return
}

// -----

func.func @loaded_offset(%n: index, %x: memref<?x512xf16>, %offset: memref<i32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %i = memref.load %offset[] : memref<i32>
    // expected-error @+1 {{expected offsets and loop bounds that another warp can compute}}
    %tile = quant_gpu.stage %x[%i, %i] zero_fill stages 2 : memref<?x512xf16> -> <8x128xf16, swizzled>
    gpu.terminator
  }
  return
}

// -----

func.func @unscheduled(%n: index, %x: memref<?x512xf16>, %count: i32) {
  // expected-error @+1 {{expected a schedule, one block and at most}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %tile = quant_gpu.stage %x[%count, %count] zero_fill stages 2 : memref<?x512xf16> -> <8x128xf16, swizzled>
    gpu.terminator
  }
  return
}
