// RUN: quant-opt %s --quant-matmul-to-quant-gpu --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=quant_ext.fused_matmul

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum,
                                weight_stages = 3, input_stages = 2>
#prologue = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum,
                                weight_stages = 3, input_stages = 2, prologue = true>
#panel = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment,
                             weight_stages = 3, input_stages = 2>
!panels = memref<2x1x2304xi32>
!slice = memref<2x4x268xi32, strided<[4288, 268, 1], offset: 2144>>

// K = 192 takes two steps. The copies read whole buffers, from the slices' offsets.
// CHECK-LABEL: func @steps
// CHECK-SAME: %[[X:[a-z0-9_]+]]: memref<?x192xf16>, %[[W:[a-z0-9_]+]]: {{[^%]+}}%[[BIAS:[a-z0-9_]+]]: {{[^%]+}}%[[Y:[a-z0-9_]+]]:
// CHECK: %[[SUMS:.+]] = scf.for %[[STEP:[a-z0-9_]+]] = %c0_i32{{.*}} to %c2_i32{{.*}} iter_args(%[[BEFORE:[a-z0-9_]+]] =
// CHECK-DAG: %[[WEIGHTS:.+]] = quant_gpu.stage %[[W]][%[[STEP]], %c8_i32{{.*}}] invariant read_once stages 3 : {{.*}} -> <1x4x268xi32>
// CHECK-DAG: %[[INPUT:.+]] = quant_gpu.stage %[[X]][{{.*}}] zero_fill stages 2 : {{.*}} -> <8x128xf16, swizzled>
// CHECK: %[[AFTER:.+]] = quant_gpu.contract %[[INPUT]], %[[WEIGHTS]], %[[BEFORE]]
// CHECK: scf.yield %[[AFTER]]
// CHECK: quant_gpu.reduce %[[SUMS]]
// CHECK: vector.load %[[BIAS]][
// CHECK: %[[EVEN:.+]] = arith.addf
// CHECK: %[[ODD:.+]] = arith.addf
// CHECK: %[[PAIR:.+]] = vector.from_elements %[[EVEN]], %[[ODD]]
// CHECK: quant_gpu.store_if %{{.+}}, %[[PAIR]], %[[Y]][
func.func @steps(%n: index, %x: memref<?x192xf16>, %w: memref<2x16x268xi32> {quant_ext.prepared},
                 %bias: memref<64xf32>, %y: memref<?x64xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %ws = memref.subview %w[0, 8, 0] [2, 4, 268] [1, 1, 1] : memref<2x16x268xi32> to !slice
    quant_ext.fused_matmul #record schedule #schedule ins(%x, %ws : memref<?x192xf16>, !slice)
        extras(%bias : memref<64xf32>) maps [affine_map<(m, n) -> (n)>] outs(%y : memref<?x64xf32>) {
    ^bb0(%sum: f32, %b: f32):
      %total = arith.addf %sum, %b : f32
      quant_ext.yield %total : f32
    }
    gpu.terminator
  }
  return
}

// Pairs would be misaligned in rows of 63, and an earlier kernel may still write these records.
// CHECK-LABEL: func @odd_columns
// CHECK-NOT: invariant
// CHECK: quant_gpu.reduce
// CHECK-COUNT-2: quant_gpu.store_if {{.*}} : vector<1xf32>
func.func @odd_columns(%n: index, %x: memref<8x128xf16>, %w: memref<1x4x268xi32>, %y: memref<8x63xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_ext.fused_matmul #record schedule #schedule ins(%x, %w : memref<8x128xf16>, memref<1x4x268xi32>)
        maps [] outs(%y : memref<8x63xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}

// Short of the last step, sums go to memory. With it, each helper's are added before the epilogue.
// CHECK-LABEL: func @segment
// CHECK-SAME: %[[FIRST:[a-z0-9_]+]]: i32, %[[END:[a-z0-9_]+]]: i32, %[[HELPERS:[a-z0-9_]+]]: i32
// CHECK: %[[FLAGS:.+]] = memref.alloc() : memref<12xi64>
// CHECK: %[[PARTS:.+]] = memref.alloc() : memref<12x1x128xf32>
// CHECK-NOT: quant_gpu.segment
// CHECK: scf.for %{{.+}} = %[[FIRST]] to %[[END]]
// CHECK: arith.cmpi ult, %[[END]], %c2_i32
// CHECK: vector.store %{{.+}}, %[[PARTS]][
// CHECK-NEXT: quant_gpu.flag.raise %[[FLAGS]][
// CHECK: } else {
// CHECK: %[[TOTALS:.+]] = scf.for %{{.+}} to %[[HELPERS]]
// CHECK: quant_gpu.flag.take %[[FLAGS]][
// CHECK: vector.load %[[PARTS]][
// CHECK: quant_gpu.reduce %[[TOTALS]]
func.func @segment(%n: index, %x: memref<8x256xf16>, %w: memref<2x4x268xi32>, %y: memref<8x64xf32>,
                   %first: i32, %end: i32, %helpers: i32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.segment %first to %end after %helpers
    quant_ext.fused_matmul #record schedule <family = tile, rows = 8, records = 1, warps_n = 4, scaling = fragment,
                                             blocks = 3, weight_stages = 2, input_stages = 2, balanced = true>
        ins(%x, %w : memref<8x256xf16>, memref<2x4x268xi32>) maps [] outs(%y : memref<8x64xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}

// A lane's two neighbouring sums make one result.
// CHECK-LABEL: func @paired
// CHECK: quant_gpu.reduce
// CHECK-NEXT: ^bb0({{.*}}, %[[TOTALS:[a-z0-9_]+]]: vector<2xf32>):
// CHECK: %[[ODD:.+]] = vector.extract %[[TOTALS]][1]
// CHECK: %[[ONE:.+]] = vector.from_elements %[[ODD]]
// CHECK: quant_gpu.store_if %{{.+}}, %[[ONE]],
// CHECK-NOT: store
func.func @paired(%n: index, %x: memref<8x256xf16>, %w: memref<2x4x268xi32>, %y: memref<8x32xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_ext.fused_matmul paired #record schedule #schedule
        ins(%x, %w : memref<8x256xf16>, memref<2x4x268xi32>) maps [] outs(%y : memref<8x32xf32>) {
    ^bb0(%other: f32, %sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @panels
// CHECK-COUNT-2: quant_gpu.stage {{.*}} -> <1x1x2304xi32>
// CHECK: quant_gpu.contract {{.*}} vector<2x16x4xf32>
func.func @panels(%n: index, %x: !panels, %w: !panels, %y: memref<128x128xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_ext.fused_matmul <code = f4E2M1FN, group = 16, scale = f8E4M3FN> schedule #panel
        ins(%x, %w : !panels, !panels) maps [] outs(%y : memref<128x128xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}

// The op in front fills shared memory once, and only the weights are staged.
// CHECK-LABEL: func @prologue
// CHECK-NOT: quant_ext.fused_generic
// CHECK: %[[SCRATCH:.+]] = quant_gpu.scratch : memref<4096xi8,
// CHECK: arith.negf
// CHECK: quant_gpu.barrier 1 warps 4
// CHECK-NOT: zero_fill
// CHECK: %[[INPUT:.+]] = quant_gpu.view_tile %[[SCRATCH]][
// CHECK-NOT: zero_fill
// CHECK: quant_gpu.contract %[[INPUT]],
func.func @prologue(%n: index, %source: memref<8x256xf16>, %w: memref<2x4x268xi32>, %y: memref<8x64xf32>) {
  %x = memref.alloc() : memref<8x256xf16>
  quant_ext.fused_generic ins(%source : memref<8x256xf16>) outs(%x : memref<8x256xf16>) {
  ^bb0(%in: tensor<8x256xf16>):
    %negated = linalg.negf ins(%in : tensor<8x256xf16>) outs(%in : tensor<8x256xf16>) -> tensor<8x256xf16>
    quant_ext.yield %negated : tensor<8x256xf16>
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_ext.fused_matmul #record schedule #prologue
        ins(%x, %w : memref<8x256xf16>, memref<2x4x268xi32>) maps [] outs(%y : memref<8x64xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  } {quant_gpu.schedule = #prologue}
  return
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
func.func @no_stages(%n: index, %x: memref<8x128xf16>, %w: memref<1x4x268xi32>, %y: memref<8x63xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{expected buffers and a complete schedule, in a gpu.launch}}
    quant_ext.fused_matmul #record schedule #schedule ins(%x, %w : memref<8x128xf16>, memref<1x4x268xi32>)
        maps [] outs(%y : memref<8x63xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum,
                                weight_stages = 3, input_stages = 2>
!half = memref<8x64xf16, strided<[256, 1]>>
func.func @half_rows(%n: index, %wide: memref<8x256xf16>, %w: memref<1x4x268xi32>, %y: memref<8x63xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %x = memref.subview %wide[0, 0] [8, 64] [1, 1] : memref<8x256xf16> to !half
    // expected-error @+1 {{expected whole rows of the input, or whole steps}}
    quant_ext.fused_matmul #record schedule #schedule ins(%x, %w : !half, memref<1x4x268xi32>)
        maps [] outs(%y : memref<8x63xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#prologue = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum,
                                weight_stages = 3, input_stages = 2, prologue = true>
func.func @no_front(%n: index, %x: memref<8x256xf16>, %w: memref<2x4x268xi32>, %y: memref<8x64xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{expected a fused_generic that writes the input, for the prologue}}
    quant_ext.fused_matmul #record schedule #prologue
        ins(%x, %w : memref<8x256xf16>, memref<2x4x268xi32>) maps [] outs(%y : memref<8x64xf32>) {
    ^bb0(%sum: f32):
      quant_ext.yield %sum : f32
    }
    gpu.terminator
  }
  return
}
