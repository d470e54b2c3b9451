// RUN: quant-opt %s --linalg-generalize-named-ops --quant-cpu-tile-matmuls=row-bytes=128 --cse | FileCheck %s

// CHECK-LABEL: func @panels
// CHECK-SAME:    %[[X:.*]]: memref<12x256xf16>, %[[W:.*]]: memref<256x96xf16>, %[[Y:.*]]: memref<12x96xf32>
// CHECK:         scf.forall (%{{.*}}) in (3)
// CHECK:           %[[WEIGHTS:.*]] = memref.alloca() {{.*}} memref<128x32xf32>
// CHECK:           %[[INPUTS:.*]] = memref.alloca() {{.*}} memref<6x128xf32>
// CHECK:           scf.for
// CHECK:             memref.prefetch %[[W]]
// CHECK:             scf.parallel
// CHECK-COUNT-8:       memref.load %[[W]]
// CHECK-COUNT-8:       memref.store %{{.*}}, %[[WEIGHTS]]
// CHECK:             scf.for
// CHECK:               scf.parallel
// CHECK:                 memref.load %[[X]]
// CHECK:                 memref.store %{{.*}}, %[[INPUTS]]
// CHECK:               call @[[$MULTIPLY:quant_opt.multiply]]({{.*}}%[[Y]], {{.*}}%[[WEIGHTS]], %[[INPUTS]]
// CHECK-NOT:     linalg.generic
func.func @panels(%x: memref<12x256xf16>, %w: memref<256x96xf16>, %y: memref<12x96xf32>) {
  linalg.matmul ins(%x, %w : memref<12x256xf16>, memref<256x96xf16>) outs(%y : memref<12x96xf32>)
  return
}

// CHECK-LABEL: func @transposed
// CHECK:         %[[TURNED:.*]] = memref.alloca() {{.*}} memref<16x128xf32>
// CHECK:         memref.store %{{.*}}, %[[TURNED]]
// CHECK-COUNT-16: vector.load %[[TURNED]]
// CHECK-COUNT-64: vector.shuffle
func.func @transposed(%x: memref<?x256xf32>, %w: memref<96x256xf32>, %y: memref<?x96xf32>) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                                 affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : memref<?x256xf32>, memref<96x256xf32>) outs(%y : memref<?x96xf32>)
  return
}

// CHECK-LABEL: func @narrow_sums
// CHECK-NEXT:    linalg.generic
func.func @narrow_sums(%x: memref<8x8xf16>, %y: memref<8x8xf16>) {
  linalg.matmul ins(%x, %x : memref<8x8xf16>, memref<8x8xf16>) outs(%y : memref<8x8xf16>)
  return
}

// CHECK-LABEL: func @dynamic_depth
// CHECK-NEXT:    linalg.generic
func.func @dynamic_depth(%x: memref<8x?xf32>, %w: memref<?x8xf32>, %y: memref<8x8xf32>) {
  linalg.matmul ins(%x, %w : memref<8x?xf32>, memref<?x8xf32>) outs(%y : memref<8x8xf32>)
  return
}

// CHECK:       func private @[[$MULTIPLY]](
// CHECK-COUNT-6: vector.maskedload
// CHECK:         %{{.*}}:6 = scf.for
// CHECK-COUNT-6:   vector.fma {{.*}} : vector<32xf32>
// CHECK-COUNT-6: vector.maskedstore
