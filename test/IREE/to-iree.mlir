// RUN: quant-opt %s --allow-unregistered-dialect --split-input-file --quant-to-iree \
// RUN:   --verify-diagnostics | FileCheck %s --implicit-check-not=quant_ext

// Weights in immutable globals are prepared once. The elementwise op joins the
// kernel, and the reduction stays with the host.

// CHECK-LABEL: module @globals
// CHECK: "hal.executable.export"
// CHECK: ^bb0(%{{.*}}: !hal.device, %[[BLOCKS:.*]]: index):
// CHECK: %[[ANY:.*]] = arith.minui %[[BLOCKS]], %c1
// CHECK: "hal.return"(%[[BLOCKS]], %[[ANY]], %[[ANY]])
// CHECK: constants = 0, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]
// CHECK: "util.global"() {sym_name = "[[PREPARED:[^"]*]]"
// CHECK: "util.initializer"
// CHECK: %[[CODES:.*]] = "util.global.load"() <{global = @codes}>
// CHECK: %[[SCALES:.*]] = "util.global.load"() <{global = @scales}>
// CHECK: %[[UNKNOWN:.*]] = "util.optimization_barrier"
// CHECK: %[[HALF:.*]] = "flow.dispatch"(%[[UNKNOWN]], %[[CODES]]) {{.*}} tied_operands = [-1 : index]
// CHECK: %[[RECORDS:.*]] = "flow.dispatch"(%{{[^,]*}}, %[[HALF]], %[[SCALES]]) {{.*}} tied_operands = [0 : index]
// CHECK: "util.global.store"(%[[RECORDS]]) {global = @[[PREPARED]]}
// CHECK: "util.func"
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor<8x256xf16>,
// CHECK-NOT: math.absf
// CHECK: %[[WEIGHT:.*]] = "util.global.load"() {global = @[[PREPARED]]}
// CHECK: %[[Y:.*]] = "flow.dispatch"(%{{[^,]*}}, %[[WEIGHT]], %[[X]])
// CHECK-NEXT: linalg.reduce {{.*}} ins(%[[Y]] : tensor<8x32xf16>)
#int4 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
module @globals {
  "util.global"() <{sym_name = "codes", type = tensor<32x32xi32>,
      initial_value = #flow.parameter.named<"model"::"codes">}> : () -> ()
  "util.global"() <{sym_name = "scales", type = tensor<2x32xf16>,
      initial_value = #flow.parameter.named<"model"::"scales">}> : () -> ()
  "util.func"() <{sym_name = "main"}> ({
  ^bb0(%x: tensor<8x256xf16>, %start: tensor<8xf16>):
    %codes = "util.global.load"() <{global = @codes}> : () -> tensor<32x32xi32>
    %scales = "util.global.load"() <{global = @scales}> : () -> tensor<2x32xf16>
    %w = quant_ext.dequantize %codes, %scales format(#int4)
        : tensor<32x32xi32>, tensor<2x32xf16> -> tensor<256x32xf16>
    %empty = tensor.empty() : tensor<8x32xf16>
    %y = quant_ext.matmul ins(%x, %w : tensor<8x256xf16>, tensor<256x32xf16>)
        outs(%empty : tensor<8x32xf16>) -> tensor<8x32xf16>
    %size = math.absf %y : tensor<8x32xf16>
    %sum = linalg.reduce { arith.addf } ins(%size : tensor<8x32xf16>)
        outs(%start : tensor<8xf16>) dimensions = [1]
    "util.return"(%sum) : (tensor<8xf16>) -> ()
  }) : () -> ()
}

// -----

// A global that can change is repacked on every call.

// CHECK-LABEL: module @mutable
// CHECK-NOT: util.initializer
// CHECK: func.func @main
// CHECK: %[[RECORDS:.*]] = "flow.dispatch"{{.*}} tied_operands = [0 : index]
// CHECK: %[[Y:.*]] = "flow.dispatch"({{.*}}%[[RECORDS]]{{.*}}@matmul
// CHECK: return %[[Y]]
#int4 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
module @mutable {
  "util.global"() <{sym_name = "codes", type = tensor<32x32xi32>, is_mutable,
      initial_value = #flow.parameter.named<"model"::"codes">}> : () -> ()
  func.func @main(%x: tensor<8x256xf16>) -> tensor<8x32xf16> {
    %codes = "util.global.load"() <{global = @codes}> : () -> tensor<32x32xi32>
    %scales = arith.constant dense<0.5> : tensor<2x32xf16>
    %w = quant_ext.dequantize %codes, %scales format(#int4)
        : tensor<32x32xi32>, tensor<2x32xf16> -> tensor<256x32xf16>
    %empty = tensor.empty() : tensor<8x32xf16>
    // expected-warning @below {{the weights are repacked on every call}}
    %y = quant_ext.matmul ins(%x, %w : tensor<8x256xf16>, tensor<256x32xf16>)
        outs(%empty : tensor<8x32xf16>) -> tensor<8x32xf16>
    return %y : tensor<8x32xf16>
  }
}

// -----

// The host reads the first result, which ends a function of ours, and may ask
// for its size. Equal kernels share an executable.

// CHECK-LABEL: module @interleaved
// CHECK: "hal.executable.source"
// CHECK-NOT: "hal.executable.source"(
// CHECK: func.func @main(%[[X:.*]]: tensor<?x64xf16>)
// CHECK: %[[ROWS:.*]] = tensor.dim %[[X]]
// CHECK: %[[FIRST:.*]] = "flow.dispatch"({{.*}}%[[X]]{{.*}}entry_points = [@[[KERNEL:.*]]], operand
// CHECK: %[[MIDDLE:.*]] = "host.op"(%[[FIRST]], %[[ROWS]])
// CHECK: %[[SECOND:.*]] = "flow.dispatch"({{.*}}%[[MIDDLE]]{{.*}}entry_points = [@[[KERNEL]]], operand
// CHECK: return %[[SECOND]]
!x = tensor<?x64xf16>
module @interleaved {
  func.func @main(%x: !x) -> !x {
    %c0 = arith.constant 0 : index
    %first = quant_ext.gate silu %x, %x : !x, !x -> !x
    %rows = tensor.dim %first, %c0 : !x
    %middle = "host.op"(%first, %rows) : (!x, index) -> !x
    %second = quant_ext.gate silu %middle, %middle : !x, !x -> !x
    return %second : !x
  }
}

// -----

// Nothing says that these have the same number of rows.

// CHECK-LABEL: module @two_counts
// CHECK: func.func @main(%[[X:.*]]: tensor<?x64xf16>, %[[Y:.*]]: tensor<?x64xf16>)
// CHECK: %[[X_ROWS:.*]] = tensor.dim %[[X]]
// CHECK: "flow.dispatch"({{.*}}%[[X]], %[[X_ROWS]], %[[X_ROWS]])
// CHECK: %[[Y_ROWS:.*]] = tensor.dim %[[Y]]
// CHECK: "flow.dispatch"({{.*}}%[[Y]], %[[Y_ROWS]], %[[Y_ROWS]])
!x = tensor<?x64xf16>
module @two_counts {
  func.func @main(%x: !x, %y: !x) -> (!x, !x) {
    %first = quant_ext.gate silu %x, %x : !x, !x -> !x
    %second = quant_ext.gate silu %y, %y : !x, !x -> !x
    return %first, %second : !x, !x
  }
}

// -----

// CHECK-LABEL: module @nothing
// CHECK-NEXT: func.func @main
// CHECK-NEXT: math.absf
// expected-warning @below {{the module holds no quant_ext op}}
module @nothing {
  func.func @main(%x: tensor<8xf16>) -> tensor<8xf16> {
    %y = math.absf %x : tensor<8xf16>
    return %y : tensor<8xf16>
  }
}

// -----

!x = tensor<?x?xf16>
func.func @two_dynamic_sizes(%x: !x) -> !x {
  // expected-error @below {{expected one dynamic size for IREE, got 'tensor<?x?xf16>'}}
  %y = quant_ext.gate silu %x, %x : !x, !x -> !x
  return %y : !x
}

// -----

// IREE stores sub-byte elements as `pack` would, so their memory is passed as
// it is. An activation that reads the gate twice, as PyTorch's SiLU does,
// still joins the two matmuls.

// CHECK-LABEL: module @swiglu
// CHECK: func.func @main(%{{.*}}, %[[CODES:[^:]*]]: tensor<32x256xi4>,
// CHECK: "flow.dispatch"(%{{[^,]*}}, %[[CODES]])
// CHECK-NOT: @matmul
// CHECK: %[[Y:[^ ]*]] = "flow.dispatch"{{.*}}@matmul_256x64
// CHECK-NEXT: return %[[Y]]
#int4 = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 128], scale = f16>
!x = tensor<8x256xf16>
!y = tensor<8x32xf16>
!w = tensor<32x256xf16>
!bytes = tensor<32x128xi8>
!scales = tensor<32x2xf16>
module @swiglu {
  func.func @main(%x: !x, %codes: tensor<32x256xi4>, %up_bytes: !bytes, %scales: !scales) -> !y {
    %bytes = quant_ext.pack %codes bits 4 packing <axis = 1> : tensor<32x256xi4> -> !bytes
    %gate_weight = quant_ext.dequantize %bytes, %scales format(#int4) : !bytes, !scales -> !w
    %up_weight = quant_ext.dequantize %up_bytes, %scales format(#int4) : !bytes, !scales -> !w
    %empty = tensor.empty() : tensor<8x32xf32>
    // expected-warning @below {{the weights are repacked on every call}}
    %sums = quant_ext.matmul transposed ins(%x, %gate_weight : !x, !w)
        outs(%empty : tensor<8x32xf32>) -> tensor<8x32xf32>
    %gate = arith.truncf %sums : tensor<8x32xf32> to !y
    %share = math.tanh %gate : !y
    %active = arith.mulf %share, %gate : !y
    %narrow = tensor.empty() : !y
    %up = quant_ext.matmul transposed ins(%x, %up_weight : !x, !w) outs(%narrow : !y) -> !y
    %y = arith.mulf %active, %up : !y
    return %y : !y
  }
}
