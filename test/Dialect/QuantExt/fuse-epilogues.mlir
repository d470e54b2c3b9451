// The first pass only saves spelling out each `fused_matmul`.

// RUN: quant-opt %s --quant-lay-out --quant-fuse-epilogues --verify-diagnostics --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic --implicit-check-not=quant_ext.fused_matmul

#each = affine_map<(m, n) -> (m, n)>
#unary = {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
#binary = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel", "parallel"]}
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
!x = tensor<8x128xf16>
!w = tensor<128x128xf16>
!half = tensor<8x64xf16>

// The sum is still rounded before the ops that follow.
// CHECK-LABEL: func @chain
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:{{[^%]+}}%[[RESIDUAL:[a-z0-9_]+]]:
// CHECK: %[[Y:.+]] = quant_ext.fused_matmul {{.*}} extras(%[[RESIDUAL]] : {{.*}} maps [affine_map<(d0, d1) -> (d0, d1)>]
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[R:.+]]: f16):
// CHECK-NEXT: %[[ROUNDED:.+]] = arith.truncf %[[SUM]]
// CHECK-NEXT: %[[TANH:.+]] = math.tanh %[[ROUNDED]]
// CHECK-NEXT: %[[TOTAL:.+]] = arith.addf %[[TANH]], %[[R]]
// CHECK-NEXT: quant_ext.yield %[[TOTAL]]
// CHECK: return %[[Y]]
func.func @chain(%x: !x, %w: !w, %residual: !x) -> !x {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = linalg.generic #unary ins(%0 : !x) outs(%x : !x) {
  ^bb0(%a: f16, %out: f16):
    %result = math.tanh %a : f16
    linalg.yield %result : f16
  } -> !x
  %2 = linalg.generic #binary ins(%1, %residual : !x, !x) outs(%x : !x) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.addf %a, %b : f16
    linalg.yield %result : f16
  } -> !x
  return %2 : !x
}

// CHECK-LABEL: func @two_matmuls
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[GATE:[a-z0-9_]+]]:{{[^%]+}}%[[UP:[a-z0-9_]+]]:
// CHECK: %[[FIRST:.+]] = quant_ext.repack 128 by 128 %[[GATE]]
// CHECK: %[[SECOND:.+]] = quant_ext.repack 128 by 128 %[[UP]]
// CHECK: %[[BOTH:.+]] = quant_ext.pair_records %[[FIRST]][0], %[[SECOND]][0] columns 128
// CHECK: quant_ext.fused_matmul paired {{.*}} ins(%[[X]], %[[BOTH]] :
// CHECK-NEXT: ^bb0(%[[EVEN:.+]]: f32, %[[ODD:.+]]: f32):
// CHECK-DAG: %[[G:.+]] = arith.truncf %[[EVEN]]
// CHECK-DAG: %[[U:.+]] = arith.truncf %[[ODD]]
// CHECK: arith.divf %[[U]], %[[G]]
func.func @two_matmuls(%x: !x, %gate: !w, %up: !w) -> !x {
  %0 = quant_ext.matmul ins(%x, %gate : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%x, %up : !x, !w) outs(%x : !x) -> !x
  %2 = linalg.generic #binary ins(%1, %0 : !x, !x) outs(%x : !x) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.divf %a, %b : f16
    linalg.yield %result : f16
  } -> !x
  return %2 : !x
}

// Each half takes its own part of the bias.
// CHECK-LABEL: func @two_halves
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:{{[^%]+}}%[[BIAS:[a-z0-9_]+]]:
// CHECK-DAG: %[[LOW:.+]] = tensor.extract_slice %[[BIAS]][0] [64]
// CHECK-DAG: %[[HIGH:.+]] = tensor.extract_slice %[[BIAS]][64] [64]
// CHECK: quant_ext.pair_records %[[RECORDS:[a-z0-9_]+]][0], %[[RECORDS]][64] columns 64
// CHECK: quant_ext.fused_matmul paired {{.*}} extras(%[[LOW]], %[[HIGH]] :
func.func @two_halves(%x: !x, %w: !w, %bias: tensor<128xf16>) -> !half {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) bias(%bias : tensor<128xf16>) outs(%x : !x) -> !x
  %low = tensor.extract_slice %0[0, 0] [8, 64] [1, 1] : !x to !half
  %high = tensor.extract_slice %0[0, 64] [8, 64] [1, 1] : !x to !half
  %1 = linalg.generic #binary ins(%low, %high : !half, !half) outs(%low : !half) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.mulf %a, %b : f16
    linalg.yield %result : f16
  } -> !half
  return %1 : !half
}

// CHECK-LABEL: func @adapter
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:{{[^%]+}}%[[T:[a-z0-9_]+]]:{{[^%]+}}%[[B:[a-z0-9_]+]]:
// CHECK-NOT: quant_ext.matmul
// CHECK: quant_ext.fused_matmul {{.*}} extras(%[[T]], %[[B]] :
// CHECK-SAME: maps [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>]
func.func @adapter(%x: !x, %w: !w, %t: tensor<8x4xf16>, %up: tensor<4x128xf16>) -> !x {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%t, %up : tensor<8x4xf16>, tensor<4x128xf16>) outs(%x : !x) -> !x
  %2 = linalg.generic #binary ins(%0, %1 : !x, !x) outs(%x : !x) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.addf %a, %b : f16
    linalg.yield %result : f16
  } -> !x
  return %2 : !x
}

// CHECK-LABEL: func @two_inputs
// CHECK: %[[FIRST:.+]] = quant_ext.fused_matmul <
// CHECK: quant_ext.fused_matmul <{{.*}} extras(%[[FIRST]] :
func.func @two_inputs(%x: !x, %other: !x, %w: !w) -> !x {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%other, %w : !x, !w) outs(%x : !x) -> !x
  %2 = linalg.generic #binary ins(%0, %1 : !x, !x) outs(%x : !x) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.addf %a, %b : f16
    linalg.yield %result : f16
  } -> !x
  return %2 : !x
}

// CHECK-LABEL: func @needed_elsewhere
// CHECK: quant_ext.fused_matmul
// CHECK: linalg.generic
func.func @needed_elsewhere(%x: !x, %w: !w) -> (!x, !x) {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  // expected-remark @+1 {{not fused into a matmul's epilogue: the matmul's result is also needed elsewhere}}
  %1 = linalg.generic #unary ins(%0 : !x) outs(%x : !x) {
  ^bb0(%a: f16, %out: f16):
    %result = math.tanh %a : f16
    linalg.yield %result : f16
  } -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func @reduction
// CHECK: quant_ext.fused_matmul
// CHECK: linalg.generic
func.func @reduction(%x: !x, %w: !w, %init: tensor<8xf16>) -> tensor<8xf16> {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  // expected-remark @+1 {{it reduces, gathers, or has several results}}
  %1 = linalg.generic {indexing_maps = [#each, affine_map<(m, n) -> (m)>], iterator_types = ["parallel", "reduction"]}
      ins(%0 : !x) outs(%init : tensor<8xf16>) {
  ^bb0(%a: f16, %sum: f16):
    %result = arith.addf %a, %sum : f16
    linalg.yield %result : f16
  } -> tensor<8xf16>
  return %1 : tensor<8xf16>
}

// CHECK-LABEL: func @one_half
// CHECK: quant_ext.fused_matmul
// CHECK: linalg.generic
func.func @one_half(%x: !x, %w: !w) -> !half {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %low = tensor.extract_slice %0[0, 0] [8, 64] [1, 1] : !x to !half
  // expected-remark @+1 {{it takes neither all of the matmul's columns nor two slices of them}}
  %1 = linalg.generic #unary ins(%low : !half) outs(%low : !half) {
  ^bb0(%a: f16, %out: f16):
    %result = math.tanh %a : f16
    linalg.yield %result : f16
  } -> !half
  return %1 : !half
}

// CHECK-LABEL: func @two_schedules
// CHECK-COUNT-2: quant_ext.fused_matmul <
// CHECK: linalg.generic
func.func @two_schedules(%x: !x, %w: !w) -> !x {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul {schedule = #schedule} ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  // expected-remark @+1 {{their formats or schedules differ}}
  %2 = linalg.generic #binary ins(%0, %1 : !x, !x) outs(%x : !x) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.mulf %a, %b : f16
    linalg.yield %result : f16
  } -> !x
  return %2 : !x
}

// CHECK-LABEL: func @two_sources
// CHECK: linalg.generic
// CHECK-COUNT-2: quant_ext.fused_matmul <
// CHECK: linalg.generic
func.func @two_sources(%x: !x, %w: !w) -> !x {
  %changed = linalg.generic #unary ins(%x : !x) outs(%x : !x) {
  ^bb0(%a: f16, %out: f16):
    %result = math.exp %a : f16
    linalg.yield %result : f16
  } -> !x
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%changed, %w : !x, !w) outs(%x : !x) -> !x
  // expected-remark @+1 {{their inputs are rotated or permuted differently}}
  %2 = linalg.generic #binary ins(%0, %1 : !x, !x) outs(%x : !x) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.mulf %a, %b : f16
    linalg.yield %result : f16
  } -> !x
  return %2 : !x
}

// CHECK-LABEL: func @diagonal
// CHECK: quant_ext.fused_matmul diagonal
// CHECK: linalg.generic
func.func @diagonal(%x: !x, %records: tensor<1x8x1024xi32>) -> !half {
  %0 = quant_ext.fused_matmul diagonal <code = f16, group = 128> ins(%x, %records : !x, tensor<1x8x1024xi32>)
      maps [] outs(%x : !x) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !x
  %low = tensor.extract_slice %0[0, 0] [8, 64] [1, 1] : !x to !half
  %high = tensor.extract_slice %0[0, 64] [8, 64] [1, 1] : !x to !half
  // expected-remark @+1 {{their kernels cannot take pairs of columns}}
  %1 = linalg.generic #binary ins(%low, %high : !half, !half) outs(%low : !half) {
  ^bb0(%a: f16, %b: f16, %out: f16):
    %result = arith.mulf %a, %b : f16
    linalg.yield %result : f16
  } -> !half
  return %1 : !half
}
