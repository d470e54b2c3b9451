// RUN: quant-opt %s --quant-fuse-generics | FileCheck %s --implicit-check-not=quant_ext.fused_generic
// RUN: quant-opt %s --quant-fuse-generics --quant-fuse-generics | FileCheck %s --implicit-check-not=quant_ext.fused_generic

!x = tensor<64x64xf32>
!line = tensor<64xf32>

// CHECK-LABEL: func @chain
// CHECK: %[[Y:.+]] = quant_ext.fused_generic ins(
// CHECK: %[[EXP:.+]] = linalg.exp
// CHECK: %[[ABS:.+]] = linalg.abs ins(%[[EXP]] :
// CHECK: quant_ext.yield %[[ABS]]
// CHECK: return %[[Y]]
func.func @chain(%x: !x) -> !x {
  %0 = linalg.exp ins(%x : !x) outs(%x : !x) -> !x
  %1 = linalg.abs ins(%0 : !x) outs(%x : !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @also_returned
// CHECK: %[[BOTH:.+]]:2 = quant_ext.fused_generic segments
// CHECK: return %[[BOTH]]#1, %[[BOTH]]#0
func.func @also_returned(%x: !x) -> (!x, !x) {
  %0 = linalg.exp ins(%x : !x) outs(%x : !x) -> !x
  %1 = linalg.abs ins(%0 : !x) outs(%x : !x) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func @along_rows
// CHECK: quant_ext.fused_generic segments 1
// CHECK: linalg.reduce
// CHECK: linalg.div
func.func @along_rows(%x: !x, %start: !line) -> !x {
  %sums = linalg.reduce {arith.addf} ins(%x : !x) outs(%start : !line) dimensions = [1]
  %all = linalg.broadcast ins(%sums : !line) outs(%x : !x) dimensions = [1]
  %y = linalg.div ins(%x, %all : !x, !x) outs(%x : !x) -> !x
  return %y : !x
}

// Each row needs all others, so the sums go through memory.
// CHECK-LABEL: func @down_columns
// CHECK: %[[SUMS:.+]] = quant_ext.fused_generic
// CHECK: linalg.reduce
// CHECK: quant_ext.fused_generic ins({{.*}}%[[SUMS]]
// CHECK: linalg.div
func.func @down_columns(%x: !x, %start: !line) -> !x {
  %sums = linalg.reduce {arith.addf} ins(%x : !x) outs(%start : !line) dimensions = [0]
  %all = linalg.broadcast ins(%sums : !line) outs(%x : !x) dimensions = [0]
  %y = linalg.div ins(%x, %all : !x, !x) outs(%x : !x) -> !x
  return %y : !x
}

// A matmul would repeat its producer for each column.
// CHECK-LABEL: func @read_many_times
// CHECK: quant_ext.fused_generic
// CHECK: linalg.exp
// CHECK: quant_ext.fused_generic
// CHECK: linalg.matmul
func.func @read_many_times(%x: !x) -> !x {
  %0 = linalg.exp ins(%x : !x) outs(%x : !x) -> !x
  %1 = linalg.matmul ins(%0, %x : !x, !x) outs(%x : !x) -> !x
  return %1 : !x
}

// Each kernel gets its own copy of what costs nothing.
// CHECK-LABEL: func @shared_fill
// CHECK-NOT: linalg.fill
// CHECK: quant_ext.fused_generic
// CHECK: linalg.fill
// CHECK: quant_ext.fused_generic
// CHECK: linalg.fill
func.func @shared_fill(%x: !x) -> (!line, !line) {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !line
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !line) -> !line
  %0 = linalg.reduce {arith.addf} ins(%x : !x) outs(%zeros : !line) dimensions = [0]
  %1 = linalg.reduce {arith.addf} ins(%x : !x) outs(%zeros : !line) dimensions = [1]
  return %0, %1 : !line, !line
}

// CHECK-LABEL: func @buffers
// CHECK-NEXT: linalg.exp
func.func @buffers(%x: memref<4xf32>) {
  linalg.exp ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
  return
}
