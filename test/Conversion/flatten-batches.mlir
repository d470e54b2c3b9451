// RUN: quant-opt %s --quant-flatten-batches --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @rows
// CHECK-SAME: (%[[X:.+]]: tensor<?x8xf32>) -> tensor<?x8xf32>
// CHECK: %[[ROWS:.+]] = tensor.dim %[[X]]
// CHECK: tensor.empty(%[[ROWS]])
// CHECK: %[[Y:.+]] = linalg.exp ins(%[[X]] :
// CHECK: return %[[Y]]
func.func @rows(%x: tensor<4x?x8xf32>) -> tensor<4x?x8xf32> {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %m = tensor.dim %x, %c1 : tensor<4x?x8xf32>
  %rows = arith.muli %m, %c4 : index
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<4x?x8xf32> into tensor<?x8xf32>
  %empty = tensor.empty(%rows) : tensor<?x8xf32>
  %y = linalg.exp ins(%flat : tensor<?x8xf32>) outs(%empty : tensor<?x8xf32>) -> tensor<?x8xf32>
  %0 = tensor.expand_shape %y [[0, 1], [2]] output_shape [4, %m, 8] : tensor<?x8xf32> into tensor<4x?x8xf32>
  return %0 : tensor<4x?x8xf32>
}

// CHECK-LABEL: func @needs_the_length
// CHECK-SAME: tensor<?x?x8xf32>) -> tensor<?x8xf32>
func.func @needs_the_length(%x: tensor<?x?x8xf32>) -> tensor<?x8xf32> {
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c1 : tensor<?x?x8xf32>
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x8xf32> into tensor<?x8xf32>
  %first = tensor.extract_slice %flat[0, 0] [%m, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  return %first : tensor<?x8xf32>
}

// -----

func.func @mixes_sequences(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %x, %c0 : tensor<?x?xf32>
  %m = tensor.dim %x, %c1 : tensor<?x?xf32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  // expected-error @+1 {{expected one dynamic size, or a function that treats all rows of its batch alike}}
  %0 = tensor.expand_shape %flat [[0, 1]] output_shape [%m, %b] : tensor<?xf32> into tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
