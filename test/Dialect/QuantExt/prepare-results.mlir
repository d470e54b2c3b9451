// RUN: quant-opt %s --quant-prepare-results --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @returned_twice
// CHECK: %[[Y:.+]] = memref.alloc
// CHECK: %[[COPY:.+]] = memref.alloc
// CHECK: memref.copy %[[Y]], %[[COPY]]
// CHECK: return %[[Y]], %[[COPY]]
func.func @returned_twice(%x: memref<?x8xf32>) -> (memref<4x?xf32>, memref<4x?xf32>) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %x, %c0 : memref<?x8xf32>
  %y = memref.alloc(%rows) : memref<4x?xf32>
  return %y, %y : memref<4x?xf32>, memref<4x?xf32>
}

// CHECK-LABEL: func @tiles_of_rows
// CHECK-SAME: -> (memref<?x512xi8> {quant_ext.row_divisor = 128 : i64})
func.func @tiles_of_rows(%x: memref<?x4xi8>) -> memref<?x512xi8> {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %rows = memref.dim %x, %c0 : memref<?x4xi8>
  %tiles = arith.ceildivui %rows, %c128 : index
  %y = memref.alloc(%tiles) : memref<?x512xi8>
  return %y : memref<?x512xi8>
}

// No caller from outside allocates for it.
// CHECK-LABEL: func private @helper
// CHECK-NEXT: %[[Y:.+]] = memref.alloc
// CHECK-NEXT: return %[[Y]], %[[Y]]
func.func private @helper(%size: index) -> (memref<?xf32>, memref<?xf32>) {
  %y = memref.alloc(%size) : memref<?xf32>
  return %y, %y : memref<?xf32>, memref<?xf32>
}

// -----

func.func @twice_the_rows(%x: memref<?xf32>) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %x, %c0 : memref<?xf32>
  %size = arith.addi %rows, %rows : index
  %y = memref.alloc(%size) : memref<?xf32>
  // expected-error @+1 {{expected each dimension of result 0 to be static or the row count of an argument}}
  return %y : memref<?xf32>
}

// -----

// expected-error @+1 {{expected ranked tensors as arguments and results, got 'memref<*xf32>'}}
func.func @unranked(%x: memref<*xf32>) {
  return
}

// -----

// CHECK-LABEL: func private @forwarded
// CHECK-SAME: %[[Y:[^:]+]]: memref<8xf32> {bufferize.result}, %[[AGAIN:[^:]+]]:
// CHECK-NEXT: linalg.fill {{.*}} outs(%[[Y]]
// CHECK-NEXT: memref.copy %[[Y]], %[[AGAIN]]
// CHECK-NEXT: return
func.func private @forwarded(%value: f32, %y: memref<8xf32> {bufferize.result},
                             %again: memref<8xf32> {bufferize.result}) {
  %own = memref.alloc() : memref<8xf32>
  linalg.fill ins(%value : f32) outs(%own : memref<8xf32>)
  memref.copy %own, %y : memref<8xf32> to memref<8xf32>
  memref.copy %own, %again : memref<8xf32> to memref<8xf32>
  return
}

// CHECK-LABEL: func private @written_after_its_copy
// CHECK-NEXT: memref.alloc
// CHECK-NEXT: memref.copy
func.func private @written_after_its_copy(%value: f32, %y: memref<8xf32> {bufferize.result}) {
  %own = memref.alloc() : memref<8xf32>
  memref.copy %own, %y : memref<8xf32> to memref<8xf32>
  linalg.fill ins(%value : f32) outs(%own : memref<8xf32>)
  return
}
