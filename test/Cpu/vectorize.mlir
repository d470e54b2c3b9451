// RUN: quant-opt %s --quant-cpu-vectorize | FileCheck %s

// CHECK-LABEL: func @shared_loads
// CHECK:         scf.parallel {{.*}} step (%c16)
// CHECK:           %[[WORDS:.*]] = vector.load {{.*}} vector<2xi32>
// CHECK:           %[[EACH:.*]] = vector.shuffle %[[WORDS]], %[[WORDS]] [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]
// CHECK:           %[[SCALE:.*]] = memref.load
// CHECK:           %[[ALL:.*]] = vector.broadcast %[[SCALE]]
// CHECK:           %[[PRODUCT:.*]] = arith.muli %[[EACH]], %[[ALL]] : vector<16xi32>
// CHECK:           vector.store %[[PRODUCT]]
// CHECK-NOT:     scf.parallel
func.func @shared_loads(%words: memref<12xi32>, %scales: memref<2xi32>, %y: memref<96xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.constant 96 : index
  scf.parallel (%i) = (%c0) to (%end) step (%c1) {
    %c8 = arith.constant 8 : index
    %c48 = arith.constant 48 : index
    %w = arith.divui %i, %c8 : index
    %word = memref.load %words[%w] : memref<12xi32>
    %group = arith.divui %i, %c48 : index
    %scale = memref.load %scales[%group] : memref<2xi32>
    %product = arith.muli %word, %scale : i32
    memref.store %product, %y[%i] : memref<96xi32>
  }
  return
}

// A group of 24 ends inside some vectors, and 100 leaves a remainder.
// CHECK-LABEL: func @uneven
// CHECK:         scf.parallel {{.*}} to (%c96) step (%c16)
// CHECK:           vector.gather
// CHECK:         scf.parallel (%{{.*}}) = (%c96{{.*}}) to (%c100) step (%c1)
// CHECK:           memref.load
func.func @uneven(%scales: memref<5xf32>, %y: memref<100xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.constant 100 : index
  scf.parallel (%i) = (%c0) to (%end) step (%c1) {
    %c24 = arith.constant 24 : index
    %group = arith.divui %i, %c24 : index
    %scale = memref.load %scales[%group] : memref<5xf32>
    memref.store %scale, %y[%i] : memref<100xf32>
  }
  return
}

// CHECK-LABEL: func @assertion
// CHECK:         %[[ALL:.*]] = vector.reduction <and>
// CHECK:         cf.assert %[[ALL]], "negative"
func.func @assertion(%x: memref<32xi32>, %zero: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.constant 32 : index
  scf.parallel (%i) = (%c0) to (%end) step (%c1) {
    %value = memref.load %x[%i] : memref<32xi32>
    %fine = arith.cmpi sge, %value, %zero : i32
    cf.assert %fine, "negative"
  }
  return
}

// CHECK-LABEL: func @scattered
// CHECK-NOT:     vector.
func.func @scattered(%value: f32, %y: memref<32x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.constant 32 : index
  scf.parallel (%i) = (%c0) to (%end) step (%c1) {
    memref.store %value, %y[%i, %c0] : memref<32x2xf32>
  }
  return
}

// CHECK-LABEL: func @bits
// CHECK-NOT:     vector.
func.func @bits(%value: i1, %y: memref<32xi1>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.constant 32 : index
  scf.parallel (%i) = (%c0) to (%end) step (%c1) {
    memref.store %value, %y[%i] : memref<32xi1>
  }
  return
}
