// RUN: quant-opt %s --quant-guard-native=chip=sm_100a | FileCheck %s
// RUN: quant-opt %s --quant-guard-native=chip=sm_120a --quant-guard-native=chip=sm_120a | FileCheck %s
// RUN: quant-opt %s --quant-guard-native=chip=sm_90a | FileCheck %s --check-prefix=HOPPER

// HOPPER-NOT: {{_check|_portable}}

#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN>
#mxfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 32], scale = f8E8M0FNU>
!codes = tensor<64x32xi8>
!scales = tensor<64x4xi8>
!matrix = tensor<64x64xbf16>

// CHECK-LABEL: func @native_portable(
// CHECK-COUNT-2: quant_ext.matmul transposed portable

// Two matmuls of one kind share one comparison.
// CHECK-LABEL: func @native_check() -> tensor<{{[0-9]+}}x64xi8> {
// CHECK: %[[A:.+]] = quant_ext.dequantize
// CHECK: %[[B:.+]] = quant_ext.dequantize
// CHECK: %[[NATIVE:.+]] = quant_ext.matmul transposed ins(%[[A]], %[[B]] :
// CHECK: %[[PORTABLE:.+]] = quant_ext.matmul transposed portable ins(%[[A]], %[[B]] :
// CHECK-DAG: tensor.extract %[[NATIVE]][
// CHECK-DAG: tensor.extract %[[PORTABLE]][
// A NaN must count as a disagreement.
// CHECK: arith.cmpf olt

// CHECK-LABEL: func @native(
// CHECK-SAME: {quant_ext.check = @native_check, quant_ext.portable = @native_portable}
// CHECK-COUNT-2: quant_ext.matmul transposed ins
func.func @native(%codes: !codes, %scales: !scales, %init: !matrix) -> (!matrix, !matrix) {
  %a = quant_ext.dequantize %codes, %scales format(#nvfp4) : !codes, !scales -> !matrix
  %0 = quant_ext.matmul transposed ins(%a, %a : !matrix, !matrix) outs(%init : !matrix) -> !matrix
  %1 = quant_ext.matmul transposed ins(%a, %a : !matrix, !matrix) outs(%0 : !matrix) -> !matrix
  return %0, %1 : !matrix, !matrix
}

// A 16-bit input, two formats, blocks across K, and a wish for the portable kernel.
// CHECK-NOT: {{_check|_portable}}
// CHECK-LABEL: func @near_misses(
// CHECK-NOT: {{_check|_portable}}
func.func @near_misses(%codes: !codes, %scales: !scales, %powers: tensor<64x2xi8>, %x: !matrix) {
  %a = quant_ext.dequantize %codes, %scales format(#nvfp4) : !codes, !scales -> !matrix
  %b = quant_ext.dequantize %codes, %powers format(#mxfp4) : !codes, tensor<64x2xi8> -> !matrix
  %0 = quant_ext.matmul transposed ins(%x, %a : !matrix, !matrix) outs(%x : !matrix) -> !matrix
  %1 = quant_ext.matmul transposed ins(%a, %b : !matrix, !matrix) outs(%x : !matrix) -> !matrix
  %2 = quant_ext.matmul ins(%a, %a : !matrix, !matrix) outs(%x : !matrix) -> !matrix
  %3 = quant_ext.matmul transposed portable ins(%a, %a : !matrix, !matrix) outs(%x : !matrix) -> !matrix
  return
}
