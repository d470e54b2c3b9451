// RUN: quant-opt %s --quant-hoist-initializer | FileCheck %s
// RUN: quant-opt %s --quant-hoist-initializer --quant-hoist-initializer | FileCheck %s

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16>
#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zero = 0>
!codes = tensor<16x16xi32>
!scales = tensor<1x16xf16>
!records = tensor<1x1x264xi32>

// CHECK-LABEL: func @arguments_prepare(
// CHECK-SAME: %[[SCALES:.+]]: tensor<1x16xf16> {quant_ext.position = 0 : i32}, %[[CODES:.+]]: tensor<16x16xi32> {quant_ext.position = 2 : i32})
// CHECK: %[[RECORDS:.+]] = quant_ext.repack 128 by 16 %[[CODES]], %[[SCALES]]
// CHECK: return %[[RECORDS]]
// CHECK-LABEL: func @arguments(
// CHECK-SAME: %[[X:.+]]: tensor<4xf16> {quant_ext.position = 1 : i32}, %[[RECORDS:.+]]: tensor<1x1x264xi32> {quant_ext.prepared})
// CHECK-SAME: quant_ext.initializer = @arguments_prepare
// CHECK-NEXT: return %[[X]], %[[RECORDS]]
func.func @arguments(%scales: !scales, %x: tensor<4xf16>, %codes: !codes) -> (tensor<4xf16>, !records) {
  %0 = quant_ext.repack 128 by 16 %codes, %scales format(#format) record(#record) : !codes, !scales -> !records
  return %x, %0 : tensor<4xf16>, !records
}

// The codes go to both functions, and the constant is copied.
// CHECK-LABEL: func @shared_prepare(
// CHECK-SAME: %[[CODES:.+]]: tensor<16x16xi32> {quant_ext.position = 0 : i32})
// CHECK: %[[SCALES:.+]] = arith.constant
// CHECK: quant_ext.repack 128 by 16 %[[CODES]], %[[SCALES]]
// CHECK-LABEL: func @shared(
// CHECK-SAME: %[[CODES:.+]]: tensor<16x16xi32> {quant_ext.position = 0 : i32}, %{{.+}} {quant_ext.prepared})
// CHECK-NOT: quant_ext.repack
// CHECK: quant_ext.dequantize %[[CODES]],
func.func @shared(%codes: !codes) -> (!records, tensor<128x16xf16>) {
  %scales = arith.constant dense<0.5> : !scales
  %0 = quant_ext.repack 128 by 16 %codes, %scales format(#format) record(#record) : !codes, !scales -> !records
  %1 = quant_ext.dequantize %codes, %scales format(#format) : !codes, !scales -> tensor<128x16xf16>
  return %0, %1 : !records, tensor<128x16xf16>
}

// CHECK-NOT: _prepare
// CHECK-LABEL: func @read_by_others(
// CHECK-NEXT: quant_ext.repack
func.func @read_by_others(%codes: !codes, %scales: !scales) -> (!records, !scales) {
  %0 = quant_ext.repack 128 by 16 %codes, %scales format(#format) record(#record) : !codes, !scales -> !records
  return %0, %scales : !records, !scales
}

// CHECK-NOT: _prepare
// CHECK-LABEL: func @callee(
// CHECK-NEXT: quant_ext.repack
func.func @callee(%codes: !codes, %scales: !scales) -> !records {
  %0 = quant_ext.repack 128 by 16 %codes, %scales format(#format) record(#record) : !codes, !scales -> !records
  return %0 : !records
}

func.func @caller(%codes: !codes, %scales: !scales) -> !records {
  %0 = call @callee(%codes, %scales) : (!codes, !scales) -> !records
  return %0 : !records
}
