// RUN: quant-opt %s --quant-gpu-expand-reduce --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=quant_gpu.reduce --implicit-check-not=quant_gpu.mailbox \
// RUN:       --implicit-check-not=memref.load --implicit-check-not="call @store"

func.func private @store(i32, f32, vector<2xf32>)

// A lane's two rows share the load that depends on the column alone.
// CHECK-LABEL: func @in_registers
// CHECK: %[[BIAS:.+]] = memref.load
// CHECK: %[[EVEN:.+]] = vector.shuffle {{.*}} [0, 2]
// CHECK: %[[ODD:.+]] = vector.shuffle {{.*}} [1, 3]
// CHECK: call @store(%{{.+}}, %[[BIAS]], %[[EVEN]])
// CHECK: call @store(%{{.+}}, %[[BIAS]], %[[ODD]])
func.func @in_registers(%n: index, %sums: vector<1x1x4xf32>, %bias: memref<?xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.reduce %sums schedule(<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>) : vector<1x1x4xf32> {
    ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
      %j = arith.index_cast %column : i32 to index
      %b = memref.load %bias[%j] : memref<?xf32>
      func.call @store(%row, %b, %totals) : (i32, f32, vector<2xf32>) -> ()
    }
    gpu.terminator
  }
  return
}

// Lanes that hold no row of the tile stay out.
// CHECK-LABEL: func @one_row
// CHECK: memref.load
// CHECK: %[[INSIDE:.+]] = arith.cmpi ult, %[[ROW:.+]], %c1_i32
// CHECK: scf.if %[[INSIDE]]
// CHECK: call @store(%[[ROW]],
func.func @one_row(%n: index, %sums: vector<1x1x4xf32>, %bias: memref<?xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.reduce %sums schedule(<family = stream, rows = 1, records = 1, warps_n = 4, scaling = sum>) : vector<1x1x4xf32> {
    ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
      %j = arith.index_cast %column : i32 to index
      %b = memref.load %bias[%j] : memref<?xf32>
      func.call @store(%row, %b, %totals) : (i32, f32, vector<2xf32>) -> ()
    }
    gpu.terminator
  }
  return
}

// Of four parts, the first keeps its sums and adds the others' in order: 2 x 3 x 32 slots.
// CHECK-LABEL: func @divided
// CHECK: gpu.launch
// CHECK-NEXT: %[[BOX:.+]] = quant_gpu.mailbox.create warps 4 cluster 2 : <192>
// CHECK: quant_gpu.mailbox.open %[[BOX]]
// CHECK: quant_gpu.mailbox.send %[[BOX]]
// CHECK: quant_gpu.mailbox.wait %[[BOX]]
// CHECK: scf.if
// CHECK-DAG: memref.load
// CHECK-DAG: %[[A:.+]] = vector.extract %{{.+}}[0, 0]
// CHECK-DAG: %[[B:.+]] = quant_gpu.mailbox.read %[[BOX]]
// CHECK-DAG: %[[C:.+]] = quant_gpu.mailbox.read %[[BOX]]
// CHECK-DAG: %[[D:.+]] = quant_gpu.mailbox.read %[[BOX]]
// CHECK-DAG: %[[AB:.+]] = arith.addf %[[A]], %[[B]]
// CHECK-DAG: %[[ABC:.+]] = arith.addf %[[AB]], %[[C]]
// CHECK-DAG: %[[TOTALS:.+]] = arith.addf %[[ABC]], %[[D]]
// CHECK: vector.shuffle %[[TOTALS]],
// CHECK-COUNT-2: call @store
func.func @divided(%n: index, %sums: vector<1x1x4xf32>, %bias: memref<?xf32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    quant_gpu.reduce %sums schedule(<family = stream, rows = 8, records = 1, warps_n = 2, warps_k = 2, split = 2, scaling = sum>) : vector<1x1x4xf32> {
    ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
      %j = arith.index_cast %column : i32 to index
      %b = memref.load %bias[%j] : memref<?xf32>
      func.call @store(%row, %b, %totals) : (i32, f32, vector<2xf32>) -> ()
    }
    gpu.terminator
  }
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
func.func @outside(%sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected to be in a gpu.launch}}
  quant_gpu.reduce %sums schedule(#schedule) : vector<1x1x4xf32> {
  ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
  }
  return
}
