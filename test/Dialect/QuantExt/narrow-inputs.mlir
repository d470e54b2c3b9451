// RUN: quant-opt %s --quant-narrow-inputs --verify-diagnostics | FileCheck %s
// RUN: quant-opt %s --quant-narrow-inputs=chip=sm_80 | FileCheck %s --check-prefix=AMPERE

// AMPERE-NOT: {{input_scales|few_rows}}
#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zero = 8>
#token = #quant_ext.format<code = f8E4M3FN, packing = <axis = 1>, block = [1, 256], scale = f32>
#group = #quant_ext.format<code = f8E4M3FN, packing = <axis = 1>, block = [1, 128], scale = f32>
#short = #quant_ext.format<code = f8E4M3FN, packing = <axis = 1>, block = [1, 64], scale = f32>
!w = tensor<2x4x264xi32>

// CHECK-LABEL: func @many_rows
// CHECK-NOT: {{quant_ext.dequantize|few_rows}}
// CHECK: %[[ORDERED:.+]] = linalg.generic
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[ORDERED]], {{.*}} : tensor<32x256xf8E4M3FN>, {{.*}} input_scales(%{{.+}} : tensor<32x2xf32>)
func.func @many_rows(%codes: tensor<32x256xf8E4M3FN>, %scales: tensor<32x2xf32>, %w: !w, %y: tensor<32x64xf32>) -> tensor<32x64xf32> {
  %x = quant_ext.dequantize %codes, %scales format(#group) : tensor<32x256xf8E4M3FN>, tensor<32x2xf32> -> tensor<32x256xf16>
  %0 = quant_ext.fused_matmul #record ins(%x, %w : tensor<32x256xf16>, !w) maps [] outs(%y : tensor<32x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<32x64xf32>
  return %0 : tensor<32x64xf32>
}

// CHECK-LABEL: func @sixteen_rows
// CHECK: quant_ext.dequantize
func.func @sixteen_rows(%codes: tensor<16x256xf8E4M3FN>, %scales: tensor<16x1xf32>, %w: !w, %y: tensor<16x64xf32>) -> tensor<16x64xf32> {
  %x = quant_ext.dequantize %codes, %scales format(#token) : tensor<16x256xf8E4M3FN>, tensor<16x1xf32> -> tensor<16x256xf16>
  %0 = quant_ext.fused_matmul #record ins(%x, %w : tensor<16x256xf16>, !w) maps [] outs(%y : tensor<16x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<16x64xf32>
  return %0 : tensor<16x64xf32>
}

// CHECK-LABEL: func @short_groups
// CHECK: quant_ext.dequantize
func.func @short_groups(%codes: tensor<32x256xf8E4M3FN>, %scales: tensor<32x4xf32>, %w: !w, %y: tensor<32x64xf32>) -> tensor<32x64xf32> {
  %x = quant_ext.dequantize %codes, %scales format(#short) : tensor<32x256xf8E4M3FN>, tensor<32x4xf32> -> tensor<32x256xf16>
  // expected-remark @+1 {{this matmul takes the 16-bit tensor cores: its input lacks a plain float scale}}
  %0 = quant_ext.fused_matmul #record ins(%x, %w : tensor<32x256xf16>, !w) maps [] outs(%y : tensor<32x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<32x64xf32>
  return %0 : tensor<32x64xf32>
}

// CHECK-LABEL: func @any_rows(
// CHECK-SAME: quant_ext.few_rows = @any_rows_few_rows, quant_ext.rows = array<i64: 17,
// CHECK: input_scales(%{{.+}} : tensor<?x1xf32>)
// CHECK-LABEL: func @any_rows_few_rows
// CHECK-SAME: quant_ext.rows = array<i64: 0, 16>
// CHECK: quant_ext.dequantize
func.func @any_rows(%codes: tensor<?x256xf8E4M3FN>, %scales: tensor<?x1xf32>, %w: !w, %y: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %x = quant_ext.dequantize %codes, %scales format(#token) : tensor<?x256xf8E4M3FN>, tensor<?x1xf32> -> tensor<?x256xf16>
  %0 = quant_ext.fused_matmul #record ins(%x, %w : tensor<?x256xf16>, !w) maps [] outs(%y : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}
