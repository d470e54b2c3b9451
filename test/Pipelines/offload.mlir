// RUN: quant-opt %s --quant-offload --split-input-file --verify-diagnostics \
// RUN:   --mlir-elide-elementsattrs-if-larger=1 | FileCheck %s
// RUN: echo 'func.func private @g()' | not quant-opt --quant-offload=functions=g 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NAME

// NAME: error: expected a function @g with a body to offload

// CHECK: memref.global "private" constant @rotate_module
// CHECK-LABEL: func.func private @rotate_launch
// CHECK-SAME: no_inline
// CHECK: call @quantOptCallOffloaded
// CHECK-LABEL: func.func @rotate
// CHECK: %[[X:.*]] = bufferization.to_buffer %{{.*}} read_only
// CHECK: %[[ROWS:.*]] = memref.dim %[[X]]
// CHECK: %[[Y:.*]] = memref.alloc(%[[ROWS]])
// CHECK: call @rotate_launch(%[[X]], %[[Y]])
// CHECK: bufferization.to_tensor %[[Y]]
func.func @rotate(%x: tensor<?x64xf16>) -> tensor<?x64xf16> {
  %y = quant_ext.rotate_hadamard %x block 64 : tensor<?x64xf16>
  return %y : tensor<?x64xf16>
}

// CHECK-LABEL: func.func @host
// CHECK-NEXT: call @rotate(
// CHECK-NEXT: arith.addf
func.func @host(%x: tensor<?x64xf16>) -> tensor<?x64xf16> {
  %r = call @rotate(%x) : (tensor<?x64xf16>) -> tensor<?x64xf16>
  %y = arith.addf %r, %x : tensor<?x64xf16>
  return %y : tensor<?x64xf16>
}

// -----

// CHECK-LABEL: func.func @swizzle(
// CHECK: %[[ROWS:.*]] = memref.dim
// CHECK: %[[TILE:.*]] = arith.constant 128
// CHECK: %[[TILES:.*]] = arith.ceildivui %[[ROWS]], %[[TILE]]
// CHECK: memref.alloc(%[[TILES]]) : memref<?x1x512xi8>
func.func @swizzle(%scales: tensor<?x4xi8>) -> tensor<?x1x512xi8> {
  %tiles = quant_ext.swizzle_scales tiles %scales : tensor<?x4xi8> -> tensor<?x1x512xi8>
  return %tiles : tensor<?x1x512xi8>
}

// -----

// CHECK-LABEL: func.func @pack(
// CHECK-SAME: %[[CODES:.*]]: tensor<?x64xi4>
// CHECK: %[[BYTES:.*]] = linalg.map {{.*}}ins(%[[CODES]] : tensor<?x64xi4>) outs({{.*}}: tensor<?x64xi8>)
// CHECK: bufferization.to_buffer %[[BYTES]]
func.func @pack(%codes: tensor<?x64xi4>) -> tensor<?x32xi8> {
  %words = quant_ext.pack %codes bits 4 packing <axis = 1> : tensor<?x64xi4> -> tensor<?x32xi8>
  return %words : tensor<?x32xi8>
}

// -----

// expected-error @+1 {{expected a function to offload to take its rows in one dimension}}
func.func @batch(%x: tensor<?x?x64xf16>) -> tensor<?x64xf16> {
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x64xf16> into tensor<?x64xf16>
  %y = quant_ext.rotate_hadamard %rows block 64 : tensor<?x64xf16>
  return %y : tensor<?x64xf16>
}

// -----

// expected-error @+1 {{expected tensors as the arguments and results of a function to offload, got 'f32'}}
func.func @scalar(%x: tensor<4x64xf16>, %s: f32) -> tensor<4x64xf16> {
  %y = quant_ext.rotate_hadamard %x block 64 : tensor<4x64xf16>
  return %y : tensor<4x64xf16>
}

// -----

// expected-error @+1 {{expected a function with results}}
func.func @no_results(%x: tensor<4x64xf16>) {
  %y = quant_ext.rotate_hadamard %x block 64 : tensor<4x64xf16>
  return
}

// -----

// expected-warning @+1 {{no function holds a quant_ext op, so none is offloaded}}
module {
  func.func private @other()
}
