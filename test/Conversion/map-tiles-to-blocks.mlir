// RUN: quant-opt %s --quant-map-tiles-to-blocks --split-input-file --verify-diagnostics | FileCheck %s

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
!records = memref<2x16x268xi32>
!x = memref<8x256xf16, strided<[256, 1], offset: ?>>
!w = memref<2x4x268xi32, strided<[4288, 268, 1], offset: ?>>
!y = memref<8x64xf32, strided<[256, 1], offset: ?>>
!sparse = memref<?x256xf16, strided<[512, 1]>>
!sparse_x = memref<8x256xf16, strided<[512, 1], offset: ?>>

// Three by four tiles, and two blocks for each, though the schedule asks for fewer.
// CHECK-LABEL: func @clusters
// CHECK: gpu.launch clusters({{.*}}) in (%{{[a-z0-9_]+}} = %c2{{(_[0-9]+)?}},
// CHECK-SAME: blocks({{.*}}) in (%{{[a-z0-9_]+}} = %c24{{[_0-9]*}}, {{.*}} threads({{.*}}) in (%{{[a-z0-9_]+}} = %c128{{[_0-9]*}},
// CHECK-NOT: scf.forall
// CHECK: quant_ext.fused_matmul
// CHECK: quant_gpu.problem = array<i64: 256, 256, 34304, 24>, quant_gpu.schedule = #quant_ext.schedule<family = stream
func.func @clusters(%x: memref<24x256xf16>, %w: !records, %y: memref<24x256xf32>) {
  scf.forall (%row, %column) = (0, 0) to (24, 256) step (8, 64) {
    %record = affine.apply affine_map<(column) -> (column ceildiv 16)>(%column)
    %xs = memref.subview %x[%row, 0] [8, 256] [1, 1] : memref<24x256xf16> to !x
    %ws = memref.subview %w[0, %record, 0] [2, 4, 268] [1, 1, 1] : !records to !w
    %ys = memref.subview %y[%row, %column] [8, 64] [1, 1] : memref<24x256xf32> to !y
    quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, split = 2, blocks = 6>
        ins(%xs, %ws : !x, !w) maps [] outs(%ys : !y) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
  }
  return
}

// Each of five blocks takes every fifth tile.
// CHECK-LABEL: func @persistent
// CHECK: gpu.launch blocks(
// CHECK: scf.for %[[ROUND:[a-z0-9_]+]] =
// CHECK: arith.muli %[[ROUND]], %c5_i32
// CHECK: quant_ext.fused_matmul
// CHECK: quant_gpu.problem = array<i64: 256, 256, 34304, -1>
func.func @persistent(%x: memref<?x256xf16>, %w: !records, %y: memref<?x256xf32>) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %y, %c0 : memref<?x256xf32>
  scf.forall (%row, %column) = (0, 0) to (%rows, 256) step (8, 64) {
    %record = affine.apply affine_map<(column) -> (column ceildiv 16)>(%column)
    %xs = memref.subview %x[%row, 0] [8, 256] [1, 1] : memref<?x256xf16> to !x
    %ws = memref.subview %w[0, %record, 0] [2, 4, 268] [1, 1, 1] : !records to !w
    %ys = memref.subview %y[%row, %column] [8, 64] [1, 1] : memref<?x256xf32> to !y
    quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, blocks = 5, band = 2>
        ins(%xs, %ws : !x, !w) maps [] outs(%ys : !y) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
  }
  return
}

// CHECK-LABEL: func @strided_input
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK: %[[COPY:.+]] = memref.alloc({{.*}}) : memref<?x256xf16>
// CHECK: memref.copy %[[X]], %[[COPY]] :
// CHECK: gpu.launch
// CHECK: %[[TILE:.+]] = memref.subview %[[COPY]][
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[TILE]],
func.func @strided_input(%x: !sparse, %w: !records, %y: memref<?x256xf32>) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %y, %c0 : memref<?x256xf32>
  scf.forall (%row, %column) = (0, 0) to (%rows, 256) step (8, 64) {
    %record = affine.apply affine_map<(column) -> (column ceildiv 16)>(%column)
    %xs = memref.subview %x[%row, 0] [8, 256] [1, 1] : !sparse to !sparse_x
    %ws = memref.subview %w[0, %record, 0] [2, 4, 268] [1, 1, 1] : !records to !w
    %ys = memref.subview %y[%row, %column] [8, 64] [1, 1] : memref<?x256xf32> to !y
    quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, blocks = 5>
        ins(%xs, %ws : !sparse_x, !w) maps [] outs(%ys : !y) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
  }
  return
}

// CHECK-LABEL: func @no_matmul
// CHECK-NEXT: scf.forall
func.func @no_matmul(%y: memref<8xindex>) {
  scf.forall (%i) in (8) {
    memref.store %i, %y[%i] : memref<8xindex>
  }
  return
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
func.func @other_tiles(%x: memref<8x128xf16>, %w: memref<1x4x268xi32>, %y: memref<8x64xf32>) {
  scf.forall (%row, %column) = (0, 0) to (8, 64) step (8, 32) {
    // expected-error @+1 {{expected buffers, tiled as its schedule says}}
    quant_ext.fused_matmul #record schedule #schedule ins(%x, %w : memref<8x128xf16>, memref<1x4x268xi32>)
        maps [] outs(%y : memref<8x64xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
  }
  return
}
