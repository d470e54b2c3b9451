// RUN: quant-opt %s --quant-gpu-overlap-mma | FileCheck %s --implicit-check-not=async --implicit-check-not=mma_wait

!tile = !quant_gpu.tile<8x128xf16, swizzled>
!ring = !quant_gpu.ring<2 of !tile>
!single = !quant_gpu.ring<1 of !tile>
!sums = vector<1x4xf32>

// CHECK-LABEL: func @two_batches
// CHECK-SAME: (%[[RING:[a-z0-9_]+]]:
// CHECK: %[[NONE:.+]] = arith.constant -1 : i32
// CHECK: %[[LOOP:.+]]:2 = scf.for %[[STEP:[a-z0-9_]+]] = {{.*}}, %[[HELD:.+]] = %[[NONE]])
// CHECK: quant_gpu.warpgroup_mma async
// CHECK-NEXT: quant_gpu.mma_wait 1
// CHECK: %[[ANY:.+]] = arith.cmpi ne, %[[HELD]], %[[NONE]]
// CHECK: quant_gpu.ring.release %[[RING]][%[[HELD]]] if %[[ANY]]
// CHECK: %[[NEXT:.+]] = quant_gpu.warpgroup_mma async
// CHECK-NEXT: quant_gpu.mma_wait 1
// CHECK-NEXT: scf.yield %[[NEXT]], %[[STEP]]
// CHECK: %[[DONE:.+]] = quant_gpu.mma_wait 0, %[[LOOP]]#0
// CHECK: quant_gpu.ring.release %[[RING]][%[[LOOP]]#1] if
// CHECK: return %[[DONE]]
func.func @two_batches(%ring: !ring, %a: vector<4x4x2xf16>, %init: !sums, %i: i32) -> !sums {
  %0 = scf.for %step = %i to %i step %i iter_args(%sums = %init) -> !sums : i32 {
    %tile = quant_gpu.ring.get %ring[%step] : !ring
    %first = quant_gpu.warpgroup_mma %a, %tile[%i], %sums : vector<4x4x2xf16>, !tile, !sums
    %next = quant_gpu.warpgroup_mma %a, %tile[%i], %first : vector<4x4x2xf16>, !tile, !sums
    quant_gpu.ring.release %ring[%step] : !ring
    scf.yield %next : !sums
  }
  return %0 : !sums
}

// CHECK-LABEL: func @sums_read_in_the_loop
func.func @sums_read_in_the_loop(%ring: !ring, %a: vector<4x4x2xf16>, %init: !sums, %i: i32) -> !sums {
  %0 = scf.for %step = %i to %i step %i iter_args(%sums = %init) -> !sums : i32 {
    %tile = quant_gpu.ring.get %ring[%step] : !ring
    %first = quant_gpu.warpgroup_mma %a, %tile[%i], %sums : vector<4x4x2xf16>, !tile, !sums
    %next = arith.addf %first, %first : !sums
    quant_gpu.ring.release %ring[%step] : !ring
    scf.yield %next : !sums
  }
  return %0 : !sums
}

// Holding the only slot while waiting for the next would never end.
// CHECK-LABEL: func @one_stage
func.func @one_stage(%ring: !single, %a: vector<4x4x2xf16>, %init: !sums, %i: i32) -> !sums {
  %0 = scf.for %step = %i to %i step %i iter_args(%sums = %init) -> !sums : i32 {
    %tile = quant_gpu.ring.get %ring[%step] : !single
    %first = quant_gpu.warpgroup_mma %a, %tile[%i], %sums : vector<4x4x2xf16>, !tile, !sums
    %next = quant_gpu.warpgroup_mma %a, %tile[%i], %first : vector<4x4x2xf16>, !tile, !sums
    quant_gpu.ring.release %ring[%step] : !single
    scf.yield %next : !sums
  }
  return %0 : !sums
}

// CHECK-LABEL: func @another_step_released
func.func @another_step_released(%ring: !ring, %a: vector<4x4x2xf16>, %init: !sums, %i: i32) -> !sums {
  %0 = scf.for %step = %i to %i step %i iter_args(%sums = %init) -> !sums : i32 {
    %tile = quant_gpu.ring.get %ring[%step] : !ring
    %first = quant_gpu.warpgroup_mma %a, %tile[%i], %sums : vector<4x4x2xf16>, !tile, !sums
    %next = quant_gpu.warpgroup_mma %a, %tile[%i], %first : vector<4x4x2xf16>, !tile, !sums
    quant_gpu.ring.release %ring[%i] : !ring
    scf.yield %next : !sums
  }
  return %0 : !sums
}
