// RUN: quant-opt %s --quant-gpu-use-tensor-memory --split-input-file --verify-diagnostics | FileCheck %s

#record = #quant_ext.record<code = f4E2M1FN, group = 16, scale = f8E4M3FN>
#panel = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>
!panel = !quant_gpu.tile<1x1x2304xi32>
!sums = vector<2x16x4xf32>

// Only the first warp still takes tiles, and the tensor core releases them.
// CHECK-LABEL: func @panels
// CHECK: %[[INPUTS:.+]] = quant_gpu.ring.create warps 1
// CHECK: %[[WEIGHTS:.+]] = quant_gpu.ring.create warps 1
// CHECK: %[[MEMORY:.+]] = quant_gpu.tensor_memory.create
// CHECK-NEXT: quant_gpu.specialize
// CHECK: %[[WARP:.+]] = quant_gpu.warp_id
// CHECK: %[[FIRST:.+]] = arith.cmpi eq, %[[WARP]], %c0_i32
// CHECK: scf.if %[[FIRST]]
// CHECK-NEXT: scf.for %[[I:[a-z0-9_]+]] =
// CHECK-NEXT: %[[X:.+]] = quant_gpu.ring.get %[[INPUTS]]
// CHECK-NEXT: %[[W:.+]] = quant_gpu.ring.get %[[WEIGHTS]]
// CHECK-NEXT: quant_gpu.tensor_memory.mma %[[MEMORY]], %[[X]], %[[W]], %[[I]]
// CHECK: %[[AWAITED:.+]] = arith.cmpi ult
// CHECK-NEXT: quant_gpu.ring.release %[[INPUTS]][%[[I]]] if %[[AWAITED]] after_mma
// CHECK: %[[AWAITED:.+]] = arith.cmpi ult
// CHECK-NEXT: quant_gpu.ring.release %[[WEIGHTS]][%[[I]]] if %[[AWAITED]] after_mma
// CHECK-NEXT: scf.yield
// CHECK: %[[SUMS:.+]] = quant_gpu.tensor_memory.load %[[MEMORY]]
// CHECK: memref.store %[[SUMS]],
func.func @panels(%count: i32, %y: memref<!sums>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : !sums
  %inputs = quant_gpu.ring.create warps 4 : <4 of !panel>
  %weights = quant_gpu.ring.create warps 4 : <4 of !panel>
  quant_gpu.specialize warps 4 {
    %sums = scf.for %i = %c0 to %count step %c1 iter_args(%before = %zeros) -> !sums : i32 {
      %input = quant_gpu.ring.get %inputs[%i] : <4 of !panel>
      %tile = quant_gpu.ring.get %weights[%i] : <4 of !panel>
      %after = quant_gpu.contract %input, %tile, %before record(#record) schedule(#panel) : !panel, !panel, !sums
      quant_gpu.ring.release %weights[%i] : <4 of !panel>
      quant_gpu.ring.release %inputs[%i] : <4 of !panel>
      scf.yield %after : !sums
    }
    memref.store %sums, %y[] : memref<!sums>
  } producers {
  }
  return
}

// CHECK-LABEL: func @records
// CHECK-NEXT: quant_gpu.contract
func.func @records(%x: !quant_gpu.tile<1x128xf16>, %w: !quant_gpu.tile<1x1x288xi32>, %sums: vector<1x1x4xf32>) {
  %0 = quant_gpu.contract %x, %w, %sums record(#record)
      schedule(<family = stream, rows = 1, records = 1, warps_n = 1, scaling = fragment>)
      : <1x128xf16>, <1x1x288xi32>, vector<1x1x4xf32>
  return
}

// -----

#record = #quant_ext.record<code = f4E2M1FN, group = 16, scale = f8E4M3FN>
#panel = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>
!panel = !quant_gpu.tile<1x1x2304xi32>
!sums = vector<2x16x4xf32>

func.func @earlier_sums(%count: i32, %start: !sums, %y: memref<!sums>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %ring = quant_gpu.ring.create warps 4 : <4 of !panel>
  quant_gpu.specialize warps 4 {
    %sums = scf.for %i = %c0 to %count step %c1 iter_args(%before = %start) -> !sums : i32 {
      %tile = quant_gpu.ring.get %ring[%i] : <4 of !panel>
      // expected-error @+1 {{expected tiles from rings, in the consumers' only loop, with sums from 0}}
      %after = quant_gpu.contract %tile, %tile, %before record(#record) schedule(#panel) : !panel, !panel, !sums
      quant_gpu.ring.release %ring[%i] : <4 of !panel>
      scf.yield %after : !sums
    }
    memref.store %sums, %y[] : memref<!sums>
  } producers {
  }
  return
}

// -----

#record = #quant_ext.record<code = f4E2M1FN, group = 16, scale = f8E4M3FN>
#panel = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>
!panel = !quant_gpu.tile<1x1x2304xi32>
!sums = vector<2x16x4xf32>

func.func @long_ring(%count: i32, %y: memref<!sums>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : !sums
  %ring = quant_gpu.ring.create warps 4 : <9 of !panel>
  quant_gpu.specialize warps 4 {
    %sums = scf.for %i = %c0 to %count step %c1 iter_args(%before = %zeros) -> !sums : i32 {
      %tile = quant_gpu.ring.get %ring[%i] : <9 of !panel>
      // expected-error @+1 {{expected at most 8 input stages, got 9}}
      %after = quant_gpu.contract %tile, %tile, %before record(#record) schedule(#panel) : !panel, !panel, !sums
      quant_gpu.ring.release %ring[%i] : <9 of !panel>
      scf.yield %after : !sums
    }
    memref.store %sums, %y[] : memref<!sums>
  } producers {
  }
  return
}
