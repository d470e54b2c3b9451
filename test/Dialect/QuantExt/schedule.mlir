// RUN: quant-opt %s --quant-schedule --split-input-file --verify-diagnostics | FileCheck %s
// RUN: not quant-opt %s --quant-schedule=chip=sm_1 --split-input-file 2>&1 | FileCheck %s --check-prefix=CHIP
// RUN: %layer 256x64 --schedule="family = tile, rows = 8, records = 1, warps_n = 4, scaling = fragment" \
// RUN:   | not quant-opt --quant-lay-out --quant-schedule=chip=sm_80 2>&1 | FileCheck %s --check-prefix=FAMILY
// RUN: %layer 256x64 --schedule="family = stream, rows = 8, records = 1, warps_n = 4, split = 2, scaling = sum" \
// RUN:   | not quant-opt --quant-lay-out --quant-schedule=chip=sm_80 2>&1 | FileCheck %s --check-prefix=SPLIT

// FAMILY: error: expected the stream family on sm_80, which has no warpgroup instructions
// SPLIT: error: expected a split and an occupancy of 1 on sm_80, which has no clusters
// CHIP: error: expected a target of {{.*}}sm_90a{{.*}}, got 'sm_1'

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

// CHECK-LABEL: func @given
// CHECK-NOT: scf.if
// CHECK: schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, weight_stages = 3, input_stages = {{[1-9][0-9]*}}>
func.func @given(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %0 = quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum, weight_stages = 3>
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// CHECK-LABEL: func @static_rows
// CHECK-NOT: scf.if
// CHECK: schedule <family = {{.*}}, weight_stages = {{[0-9]+}}, input_stages = {{[0-9]+}}>
// CHECK-NOT: quant_ext.fused_matmul
func.func @static_rows(%x: tensor<100x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<100x64xf32>) -> tensor<100x64xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<100x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<100x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<100x64xf32>
  return %0 : tensor<100x64xf32>
}

// The branches share one new init.
// CHECK-LABEL: func @dynamic_rows
// CHECK: %[[INIT:.+]] = bufferization.alloc_tensor
// CHECK: %[[ROWS:.+]] = tensor.dim %[[INIT]],
// CHECK: %[[FEW:.+]] = arith.cmpi ult, %[[ROWS]],
// CHECK: %[[Y:.+]] = scf.if %[[FEW]]
// CHECK-NEXT: quant_ext.fused_matmul {{.*}} schedule <family = stream, {{.*}} outs(%[[INIT]] :
// CHECK: } else {
// CHECK: quant_ext.fused_matmul {{.*}} schedule <family = tile, {{.*}} outs(%[[INIT]] :
// CHECK: return %[[Y]]
func.func @dynamic_rows(%x: tensor<?x1024xf16>, %records: tensor<8x256x268xi32>, %y: tensor<?x4096xf32>) -> tensor<?x4096xf32> {
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x256x268xi32>) maps [] outs(%y : tensor<?x4096xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x4096xf32>
  return %0 : tensor<?x4096xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

func.func @registers(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  // expected-error-re @+1 {{expected a schedule that fits in {{[0-9]+}} registers, got one that needs about {{[0-9]+}}}}
  %0 = quant_ext.fused_matmul #record schedule <family = tile, rows = 256, records = 4, warps_n = 4, scaling = fragment>
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

func.func @shared_memory(%x: tensor<?x1024xf16>, %records: tensor<8x4x268xi32>, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  // expected-error @+1 {{bytes of shared memory, got #quant_ext.schedule<family = tile, rows = 256}}
  %0 = quant_ext.fused_matmul #record schedule <family = tile, rows = 256, records = 1, warps_n = 4, warps_k = 2, scaling = fragment>
      ins(%x, %records : tensor<?x1024xf16>, tensor<8x4x268xi32>) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

func.func @dynamic_columns(%x: tensor<8x1024xf16>, %records: tensor<8x?x268xi32>, %y: tensor<8x?xf32>) -> tensor<8x?xf32> {
  // expected-error @+1 {{expected a complete schedule, or a result tensor with a static number of columns}}
  %0 = quant_ext.fused_matmul #record
      ins(%x, %records : tensor<8x1024xf16>, tensor<8x?x268xi32>) maps [] outs(%y : tensor<8x?xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<8x?xf32>
  return %0 : tensor<8x?xf32>
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>

func.func @buffers(%x: memref<8x1024xf16>, %records: memref<8x4x268xi32>, %y: memref<8x64xf32>) {
  // expected-error @+1 {{expected a complete schedule, or a result tensor with a static number of columns}}
  quant_ext.fused_matmul #record
      ins(%x, %records : memref<8x1024xf16>, memref<8x4x268xi32>) maps [] outs(%y : memref<8x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
!x = tensor<?x1024xf16>
!w = tensor<8x256x268xi32>
!y = tensor<?x4096xf32>

// At one row the op in front is a prologue. Ranges of half an SM get their own copy of it, and
// the others share one.
// CHECK-LABEL: func @prologue
// CHECK-NOT: quant_ext.fused_generic
// CHECK: scf.if
// CHECK: %[[OWN:.+]] = quant_ext.fused_generic
// CHECK: quant_ext.fused_matmul {{.*}} rows = 1, {{.*}} prologue = true> ins(%[[OWN]],
// CHECK: %[[OWN:.+]] = quant_ext.fused_generic
// CHECK: quant_ext.fused_matmul {{.*}} rows = 8, {{.*}} input_stages = {{[0-9]+}}> ins(%[[OWN]],
// CHECK: family = tile, rows = 32
// CHECK-NOT: {{quant_ext.fused_generic|prologue = true}}
func.func @prologue(%x: !x, %w: !w, %y: !y) -> !y {
  %front = quant_ext.fused_generic ins(%x : !x) outs(%x : !x) {
  ^bb0(%in: !x):
    %negated = linalg.negf ins(%in : !x) outs(%in : !x) -> !x
    quant_ext.yield %negated : !x
  } -> !x
  %0 = quant_ext.fused_matmul #record
      ins(%front, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  return %0 : !y
}

// CHECK-LABEL: func @front_needed_elsewhere
// CHECK-NEXT: quant_ext.fused_generic
// CHECK-NOT: {{quant_ext.fused_generic|prologue = true}}
func.func @front_needed_elsewhere(%x: !x, %w: !w, %y: !y) -> (!x, !y) {
  %front = quant_ext.fused_generic ins(%x : !x) outs(%x : !x) {
  ^bb0(%in: !x):
    %negated = linalg.negf ins(%in : !x) outs(%in : !x) -> !x
    quant_ext.yield %negated : !x
  } -> !x
  %0 = quant_ext.fused_matmul #record
      ins(%front, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  return %front, %0 : !x, !y
}

// CHECK-LABEL: func @heavy_front
// CHECK-NOT: prologue = true
// CHECK: quant_ext.fused_generic
// CHECK-NOT: prologue = true
func.func @heavy_front(%x: !x, %dense: tensor<1024x1024xf16>, %w: !w, %y: !y) -> !y {
  // expected-remark @+1 {{this op is not a matmul's prologue: it is too much for each block to repeat}}
  %front = quant_ext.fused_generic ins(%x, %dense : !x, tensor<1024x1024xf16>) outs(%x : !x) {
  ^bb0(%a: !x, %b: tensor<1024x1024xf16>):
    %product = linalg.matmul ins(%a, %b : !x, tensor<1024x1024xf16>) outs(%a : !x) -> !x
    quant_ext.yield %product : !x
  } -> !x
  %0 = quant_ext.fused_matmul #record ins(%front, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  return %0 : !y
}

// One branch holds both, with schedules of one shape and an init each.
// CHECK-LABEL: func @shared_launch
// CHECK: %[[FIRST:.+]] = bufferization.alloc_tensor
// CHECK: %[[SECOND:.+]] = bufferization.alloc_tensor
// CHECK: %{{.+}}:2 = scf.if
// CHECK-NEXT: quant_ext.fused_matmul {{.*}} schedule <[[SHAPE:family = .*scaling = [a-z]+]]{{.*}} outs(%[[FIRST]] :
// CHECK: } -> tensor
// CHECK-NEXT: quant_ext.fused_matmul {{.*}} schedule <[[SHAPE]]{{.*}} outs(%[[SECOND]] :
func.func @shared_launch(%x: !x, %w: !w, %y: !y) -> (!y, !y) {
  %0 = quant_ext.fused_matmul #record {quant_ext.launch = 0 : i32}
      ins(%x, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  %1 = quant_ext.fused_matmul #record {quant_ext.launch = 0 : i32}
      ins(%x, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  return %0, %1 : !y, !y
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
!x = tensor<?x1024xf16>
!w = tensor<8x256x268xi32>
!y = tensor<?x4096xf32>

func.func @no_front(%x: !x, %w: !w, %y: !y) -> !y {
  // expected-error @+1 {{expected a prologue or an epilogue only with an op that suits it}}
  %0 = quant_ext.fused_matmul #record schedule <family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment, prologue = true>
      ins(%x, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  return %0 : !y
}

// -----

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
!x = tensor<?x1024xf16>
!w = tensor<8x256x268xi32>
!y = tensor<?x4096xf32>

func.func @no_panels(%x: !x, %w: !w, %y: !y) -> !y {
  // expected-error @+1 {{expected the panel family for panels, and only for them}}
  %0 = quant_ext.fused_matmul #record schedule <family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>
      ins(%x, %w : !x, !w) maps [] outs(%y : !y) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> !y
  return %0 : !y
}
