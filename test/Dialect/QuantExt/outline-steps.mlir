// RUN: quant-opt %s --quant-outline-steps=min-steps=2 | FileCheck %s
// RUN: quant-opt %s --quant-outline-steps | FileCheck %s --check-prefix=WHOLE
// RUN: quant-opt %s --quant-outline-steps='min-steps=2 only-initializers' | FileCheck %s --check-prefix=WHOLE

// WHOLE-NOT: _step

!rows = tensor<?x128xf16>
!records = tensor<1x8x1024xi32>

// CHECK-LABEL: func private @equal_layers_step(
// CHECK-SAME: %[[IN:[^:]+]]: memref<?x128xf16>, %[[W:[^:]+]]: memref<1x8x1024xi32> {quant_ext.prepared},
// CHECK-SAME: %[[OUT:[^:]+]]: memref<?x128xf16> {bufferize.result}) attributes {no_inline}
// CHECK: memref.dim %[[IN]]
// CHECK: %[[SUMS:.+]] = quant_ext.fused_matmul
// CHECK: materialize_in_destination %[[SUMS]] in writable %[[OUT]]
// CHECK-NOT: func private
// CHECK: func @equal_layers(%[[X:[^:]+]]: memref<?x128xf16>, %[[V:[^:]+]]: {{[^%]*}} %[[W:[^:]+]]: {{[^%]*}} %[[Y:[^:]+]]: memref<?x128xf16> {bufferize.result})
// CHECK: %[[A:.+]] = memref.alloc
// CHECK: call @equal_layers_step(%[[X]], %[[V]], %[[A]])
// CHECK: %[[B:.+]] = memref.alloc
// CHECK: call @equal_layers_step(%[[A]], %[[W]], %[[B]])
// CHECK-NEXT: call @equal_layers_step(%[[B]], %[[V]], %[[A]])
// CHECK-NEXT: call @equal_layers_step(%[[A]], %[[W]], %[[Y]])
func.func @equal_layers(%x: !rows, %v: !records {quant_ext.prepared}, %w: !records {quant_ext.prepared}) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : !rows
  %a = quant_ext.fused_matmul <code = f16, group = 128> ins(%x, %v : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %b = quant_ext.fused_matmul <code = f16, group = 128> ins(%a, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %c = quant_ext.fused_matmul <code = f16, group = 128> ins(%b, %v : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %y = quant_ext.fused_matmul <code = f16, group = 128> ins(%c, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  return %y : !rows
}

// A temporary waits for its last reader, and a result is written at once.
// CHECK-LABEL: func @read_later(
// CHECK-SAME: %[[X:[^:]+]]: {{[^%]*}} %[[W:[^:]+]]: {{[^%]*}} %[[EARLY:[^:]+]]: {{[^%]*}} %[[LATE:[^:]+]]: {{[^%]*}} %[[LAST:[^:]+]]:
// CHECK: call @equal_layers_step(%[[X]], %[[W]], %[[A:[^)]+]])
// CHECK-NEXT: call @equal_layers_step(%[[A]], %[[W]], %[[EARLY]])
// CHECK: %[[B:.+]] = memref.alloc
// CHECK-NEXT: call @equal_layers_step(%[[EARLY]], %[[W]], %[[B]])
// CHECK-NEXT: call @equal_layers_step(%[[B]], %[[W]], %[[LATE]])
// CHECK-NEXT: call @equal_layers_step(%[[A]], %[[W]], %[[LAST]])
func.func @read_later(%x: !rows, %w: !records {quant_ext.prepared}) -> (!rows, !rows, !rows) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : !rows
  %a = quant_ext.fused_matmul <code = f16, group = 128> ins(%x, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %early = quant_ext.fused_matmul <code = f16, group = 128> ins(%a, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %b = quant_ext.fused_matmul <code = f16, group = 128> ins(%early, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %late = quant_ext.fused_matmul <code = f16, group = 128> ins(%b, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %last = quant_ext.fused_matmul <code = f16, group = 128> ins(%a, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  return %early, %late, %last : !rows, !rows, !rows
}

// CHECK-LABEL: func private @shared_launch_step(
// CHECK: quant_ext.fused_matmul {{.*}}quant_ext.launch = 0
// CHECK: quant_ext.yield
// CHECK-NEXT: }
// CHECK-NEXT: quant_ext.fused_matmul {{.*}}quant_ext.launch = 0
// CHECK: func @shared_launch(
// CHECK-COUNT-2: call @shared_launch_step(
// CHECK-NEXT: return
func.func @shared_launch(%x: !rows, %v: !records, %w: !records) -> (!rows, !rows, !rows, !rows) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : !rows
  %a = quant_ext.fused_matmul <code = f16, group = 128> {quant_ext.launch = 3 : i32} ins(%x, %v : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %b = quant_ext.fused_matmul <code = f16, group = 128> {quant_ext.launch = 3 : i32} ins(%x, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %c = quant_ext.fused_matmul <code = f16, group = 128> {quant_ext.launch = 4 : i32} ins(%a, %v : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %d = quant_ext.fused_matmul <code = f16, group = 128> {quant_ext.launch = 4 : i32} ins(%a, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  return %a, %b, %c, %d : !rows, !rows, !rows, !rows
}

// In a step of its own, the update would need a copy.
// CHECK-LABEL: func @updated_in_place(
// CHECK-NOT: call
// CHECK: return %
func.func @updated_in_place(%x: !rows, %w: !records, %row: tensor<1x128xf16>) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : !rows
  %a = quant_ext.fused_matmul <code = f16, group = 128> ins(%x, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %b = tensor.insert_slice %row into %a[0, 0] [1, 128] [1, 1] : tensor<1x128xf16> into !rows
  %y = quant_ext.fused_matmul <code = f16, group = 128> ins(%b, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  return %y : !rows
}

// CHECK-LABEL: func @other_rows(
// CHECK-NOT: call
// CHECK: return %
func.func @other_rows(%x: !rows, %w: !records) -> !rows {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %all = tensor.dim %x, %c0 : !rows
  %rows = arith.ceildivui %all, %c2 : index
  %half = tensor.extract_slice %x[0, 0] [%rows, 128] [1, 1] : !rows to !rows
  %empty = tensor.empty(%rows) : !rows
  %a = quant_ext.fused_matmul <code = f16, group = 128> ins(%half, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  %y = quant_ext.fused_matmul <code = f16, group = 128> ins(%a, %w : !rows, !records) maps [] outs(%empty : !rows) {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    quant_ext.yield %rounded : f16
  } -> !rows
  return %y : !rows
}
