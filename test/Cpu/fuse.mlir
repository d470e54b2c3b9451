// RUN: quant-opt %s --split-input-file --quant-to-linalg --quant-cpu-fuse --cse | FileCheck %s

#int4 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16,
                          zero_offset = 8>

// Each matmul decodes for itself.
// CHECK-LABEL: func @shared_weight
// CHECK-SAME:    %[[X:.*]]: tensor<4x64xf16>, %[[Y:.*]]: tensor<2x64xf16>, %[[CODES:.*]]: tensor<8x32xi32>
// CHECK-NOT:     tensor<64x32xf16>) {
// CHECK:         "reduction"]} ins(%[[X]] :
// CHECK:           tensor.extract %[[CODES]]
// CHECK:         "reduction"]} ins(%[[Y]] :
// CHECK:           tensor.extract %[[CODES]]
func.func @shared_weight(%x: tensor<4x64xf16>, %y: tensor<2x64xf16>, %codes: tensor<8x32xi32>,
                         %scales: tensor<1x32xf16>) -> (tensor<4x32xf16>, tensor<2x32xf16>) {
  %w = quant_ext.dequantize %codes, %scales format(#int4)
      : tensor<8x32xi32>, tensor<1x32xf16> -> tensor<64x32xf16>
  %four = tensor.empty() : tensor<4x32xf16>
  %two = tensor.empty() : tensor<2x32xf16>
  %a = quant_ext.matmul ins(%x, %w : tensor<4x64xf16>, tensor<64x32xf16>)
      outs(%four : tensor<4x32xf16>) -> tensor<4x32xf16>
  %b = quant_ext.matmul ins(%y, %w : tensor<2x64xf16>, tensor<64x32xf16>)
      outs(%two : tensor<2x32xf16>) -> tensor<2x32xf16>
  return %a, %b : tensor<4x32xf16>, tensor<2x32xf16>
}

// -----

!t = tensor<4x64xf16>

// The rounding between the ops stays.
// CHECK-LABEL: func @chain
// CHECK:         linalg.generic
// CHECK:           math.exp
// CHECK:           %[[ROUNDED:.*]] = arith.truncf
// CHECK:           arith.extf %[[ROUNDED]]
// CHECK:           math.exp
// CHECK-NOT:     linalg.generic
func.func @chain(%x: !t) -> !t {
  %a = quant_ext.gate silu %x, %x : !t, !t -> !t
  %b = quant_ext.gate silu %a, %x : !t, !t -> !t
  return %b : !t
}

// CHECK-LABEL: func @used_twice
// CHECK:         %[[A:.*]] = linalg.generic
// CHECK:         linalg.generic {{.*}} ins(%[[A]],
func.func @used_twice(%x: !t) -> (!t, !t) {
  %a = quant_ext.gate silu %x, %x : !t, !t -> !t
  %b = quant_ext.gate silu %a, %x : !t, !t -> !t
  return %a, %b : !t, !t
}

// Each panel of the weight would compute the input again.
// CHECK-LABEL: func @input
// CHECK:         %[[A:.*]] = linalg.generic
// CHECK:         "reduction"]} ins(%[[A]],
func.func @input(%x: !t, %w: tensor<64x64xf16>) -> !t {
  %a = quant_ext.gate silu %x, %x : !t, !t -> !t
  %y = quant_ext.matmul ins(%a, %w : !t, tensor<64x64xf16>) outs(%x : !t) -> !t
  return %y : !t
}
