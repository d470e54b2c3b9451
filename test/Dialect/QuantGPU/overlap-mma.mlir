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
// CHECK: %[[BEFORE:.+]] = arith.subi %[[STEP]], %c1_i32
// CHECK: %[[ANY:.+]] = arith.cmpi ne, %[[HELD]], %[[NONE]]
// CHECK: quant_gpu.ring.release %[[RING]][%[[BEFORE]]] if %[[ANY]]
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

!bytes = !quant_gpu.tile<8x128xf8E4M3FN, swizzled>
!narrow = !quant_gpu.ring<2 of !bytes>

// Each step's products are scaled in the next, and the last step's after the loop.
// CHECK-LABEL: func @narrow
// CHECK: %[[LOOP:.+]]:3 = scf.for {{.*}} iter_args(%[[PRODUCTS:[a-z0-9_]+]] = %{{[a-z0-9_]+}}, %[[SUMS:[a-z0-9_]+]] =
// CHECK: quant_gpu.ring.get
// CHECK: %[[DONE:.+]] = quant_gpu.mma_wait 0, %[[PRODUCTS]]
// CHECK: quant_gpu.ring.release {{.*}} if
// CHECK: %[[TOTAL:.+]] = arith.addf %[[DONE]], %[[SUMS]]
// CHECK: %[[NEXT:.+]] = quant_gpu.narrow_mma
// CHECK: scf.yield %[[NEXT]], %[[TOTAL]],
// CHECK: %[[DONE:.+]] = quant_gpu.mma_wait 0, %[[LOOP]]#0
// CHECK: %[[TOTAL:.+]] = arith.addf %[[DONE]], %[[LOOP]]#1
// CHECK: return %[[TOTAL]]
func.func @narrow(%ring: !narrow, %a: vector<8xi32>, %i: i32) -> !sums {
  %zero = arith.constant dense<0.0> : !sums
  %0 = scf.for %step = %i to %i step %i iter_args(%sums = %zero) -> !sums : i32 {
    %tile = quant_gpu.ring.get %ring[%step] : !narrow
    %products = quant_gpu.narrow_mma %a, %tile[%i] : !bytes -> !sums
    %done = quant_gpu.mma_wait 0, %products : !sums
    quant_gpu.ring.release %ring[%step] : !narrow
    %next = arith.addf %done, %sums : !sums
    scf.yield %next : !sums
  }
  return %0 : !sums
}

// The first iteration could not make these sums from zeros.
// CHECK-LABEL: func @narrow_from_other_sums
// CHECK: quant_gpu.narrow_mma
// CHECK-NEXT: quant_gpu.mma_wait 0
func.func @narrow_from_other_sums(%ring: !narrow, %a: vector<8xi32>, %init: !sums, %i: i32) -> !sums {
  %0 = scf.for %step = %i to %i step %i iter_args(%sums = %init) -> !sums : i32 {
    %tile = quant_gpu.ring.get %ring[%step] : !narrow
    %products = quant_gpu.narrow_mma %a, %tile[%i] : !bytes -> !sums
    %done = quant_gpu.mma_wait 0, %products : !sums
    quant_gpu.ring.release %ring[%step] : !narrow
    %next = arith.addf %done, %sums : !sums
    scf.yield %next : !sums
  }
  return %0 : !sums
}
