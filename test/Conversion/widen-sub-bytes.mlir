// RUN: quant-opt %s --quant-widen-sub-bytes | FileCheck %s

#each = affine_map<(i) -> (i)>

// CHECK-LABEL: func @temporary
// CHECK: arith.constant dense<15> : tensor<4xi8>
// CHECK: ^bb0(%[[BYTE:[^:]+]]: i8,
// CHECK: %[[BITS:.+]] = arith.trunci %[[BYTE]] : i8 to i4
// CHECK: %[[SUM:.+]] = arith.addi %[[BITS]], %[[BITS]] : i4
// CHECK: %[[WIDE:.+]] = arith.extui %[[SUM]] : i4 to i8
// CHECK: linalg.yield %[[WIDE]]
// CHECK: %[[READ:.+]] = tensor.extract {{.*}} : tensor<4xi8>
// CHECK: arith.trunci %[[READ]] : i8 to i4
func.func @temporary(%at: index) -> i4 {
  %codes = arith.constant dense<-1> : tensor<4xi4>
  %empty = tensor.empty() : tensor<4xi4>
  %twice = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%codes : tensor<4xi4>) outs(%empty : tensor<4xi4>) {
  ^bb0(%code: i4, %out: i4):
    %sum = arith.addi %code, %code : i4
    linalg.yield %sum : i4
  } -> tensor<4xi4>
  %0 = tensor.extract %twice[%at] : tensor<4xi4>
  return %0 : i4
}

// CHECK-LABEL: func @result
// CHECK: tensor.empty() : tensor<4xi4>
func.func @result() -> tensor<4xi4> {
  %empty = tensor.empty() : tensor<4xi4>
  return %empty : tensor<4xi4>
}
