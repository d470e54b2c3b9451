// The first pass only saves spelling out each `fused_matmul`.

// RUN: quant-opt %s --quant-lay-out --quant-share-launches | FileCheck %s --implicit-check-not=quant_ext.launch

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
!x = tensor<8x128xf16>
!w = tensor<128x128xf16>

// The members become neighbours, so what reads the first moves behind them.
// CHECK-LABEL: func @one_input
// CHECK-COUNT-2: quant_ext.repack
// CHECK-NEXT: %[[FIRST:.+]] = quant_ext.fused_matmul {{.*}} {quant_ext.launch = 0 : i32}
// CHECK: } -> tensor
// CHECK-NEXT: quant_ext.fused_matmul {{.*}} {quant_ext.launch = 0 : i32}
// CHECK: linalg.tanh ins(%[[FIRST]] :
func.func @one_input(%x: !x, %w: !w) -> (!x, !x) {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = linalg.tanh ins(%0 : !x) outs(%x : !x) -> !x
  %2 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  return %1, %2 : !x, !x
}

// CHECK-LABEL: func @one_source
// CHECK-COUNT-2: quant_ext.launch = 0
func.func @one_source(%x: !x, %w: !w) -> (!x, !x) {
  %changed = linalg.exp ins(%x : !x) outs(%x : !x) -> !x
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%changed, %w : !x, !w) outs(%x : !x) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func @two_launches
// CHECK-COUNT-2: quant_ext.launch = 0
// CHECK-COUNT-2: quant_ext.launch = 1
func.func @two_launches(%x: !x, %other: !x, %w: !w) -> (!x, !x, !x, !x) {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%other, %w : !x, !w) outs(%x : !x) -> !x
  %2 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %3 = quant_ext.matmul ins(%other, %w : !x, !w) outs(%x : !x) -> !x
  return %0, %1, %2, %3 : !x, !x, !x, !x
}

// CHECK-LABEL: func @dependent
func.func @dependent(%x: !x, %w: !w) -> !x {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%0 : !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @own_schedule
func.func @own_schedule(%x: !x, %w: !w) -> (!x, !x) {
  %0 = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %1 = quant_ext.matmul {schedule = #schedule} ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  return %0, %1 : !x, !x
}
