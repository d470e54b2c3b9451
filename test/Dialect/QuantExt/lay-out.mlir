// RUN: quant-opt %s --quant-lay-out --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16, zero_packing = <axis = 1>>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>

// CHECK-LABEL: func @bias
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[CODES:[a-z0-9_]+]]: {{[^%]+}}%[[SCALES:[a-z0-9_]+]]: {{[^%]+}}%[[ZEROS:[a-z0-9_]+]]: {{[^%]+}}%[[BIAS:[a-z0-9_]+]]: {{[^%]+}}%[[INIT:[a-z0-9_]+]]:
// CHECK-NOT: quant_ext.dequantize
// CHECK: %[[RECORDS:.+]] = quant_ext.repack 192 by 24 %[[CODES]], %[[SCALES]], %[[ZEROS]]
// CHECK-SAME: record(<code = ui4, group = 64, scale = f16>) {{.*}} -> tensor<2x2x{{[0-9]+}}xi32>
// CHECK: %[[Y:.+]] = quant_ext.fused_matmul <{{.+}}> schedule <family = stream, rows = 8,
// CHECK-SAME: ins(%[[X]], %[[RECORDS]] : {{.*}} extras(%[[BIAS]] : {{.*}} maps [affine_map<(d0, d1) -> (d1)>] outs(%[[INIT]] :
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[B:.+]]: f16):
// CHECK: %[[WIDE:.+]] = arith.extf %[[B]]
// CHECK: %[[TOTAL:.+]] = arith.addf %[[SUM]], %[[WIDE]] : f32
// CHECK: %[[ROUNDED:.+]] = arith.truncf %[[TOTAL]]
// CHECK: quant_ext.yield %[[ROUNDED]]
// CHECK: return %[[Y]]
func.func @bias(%x: tensor<?x192xf16>, %codes: tensor<24x24xi32>, %scales: tensor<3x24xf16>,
                %zeros: tensor<3x3xi32>, %bias: tensor<24xf16>, %init: tensor<?x24xf16>) -> tensor<?x24xf16> {
  %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
      : tensor<24x24xi32>, tensor<3x24xf16>, tensor<3x3xi32> -> tensor<192x24xf16>
  %y = quant_ext.matmul {schedule = #schedule} ins(%x, %w : tensor<?x192xf16>, tensor<192x24xf16>)
      bias(%bias : tensor<24xf16>) outs(%init : tensor<?x24xf16>) -> tensor<?x24xf16>
  return %y : tensor<?x24xf16>
}

// -----

#format = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 40], scale = f16, zero_offset = 8>

// A whole column is one group, whatever its length. The returned weight keeps its dequantize.
// CHECK-LABEL: func @transposed_and_padded
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK: %[[W:.+]] = quant_ext.dequantize
// CHECK-DAG: %[[RECORDS:.+]] = quant_ext.repack transposed 40 by 8 {{.*}} record(<code = ui4, group = 128, scale = f16, zero = 8>)
// CHECK-DAG: %[[ZERO:.+]] = arith.constant 0.0{{.*}} : f16
// CHECK-DAG: %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : f16) {{.*}} -> tensor<3x64xf16>
// CHECK-DAG: %[[PADDED:.+]] = tensor.insert_slice %[[X]] into %[[ZEROS]][0, 0] [3, 40]
// CHECK: %[[Y:.+]] = quant_ext.fused_matmul {{.*}} ins(%[[PADDED]], %[[RECORDS]] :
// CHECK: return %[[Y]], %[[W]]
func.func @transposed_and_padded(%x: tensor<3x40xf16>, %codes: tensor<8x5xi32>, %scales: tensor<8x1xf16>,
                                 %init: tensor<3x8xf16>) -> (tensor<3x8xf16>, tensor<8x40xf16>) {
  %w = quant_ext.dequantize %codes, %scales format(#format) : tensor<8x5xi32>, tensor<8x1xf16> -> tensor<8x40xf16>
  %y = quant_ext.matmul transposed ins(%x, %w : tensor<3x40xf16>, tensor<8x40xf16>)
      outs(%init : tensor<3x8xf16>) -> tensor<3x8xf16>
  return %y, %w : tensor<3x8xf16>, tensor<8x40xf16>
}

// -----

#whole = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16>
#short = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [8, 1], scale = f16>
!half = tensor<64x64xf16>
!single = tensor<64x64xf32>

// CHECK-LABEL: func @near_misses
// CHECK-NOT: quant_ext.repack
// CHECK-COUNT-3: quant_ext.matmul
// CHECK-NOT: quant_ext.repack
func.func @near_misses(%x: !half, %wide: !single, %codes: tensor<8x64xi32>, %one: tensor<1x64xf16>, %eight: tensor<8x64xf16>) {
  // expected-remark @+1 {{slow general path: its weight does not come from quant_ext.dequantize}}
  %0 = quant_ext.matmul ins(%x, %x : !half, !half) outs(%x : !half) -> !half
  %w32 = quant_ext.dequantize %codes, %one format(#whole) : tensor<8x64xi32>, tensor<1x64xf16> -> !single
  // expected-remark @+1 {{its input is not f16 or bf16}}
  %1 = quant_ext.matmul ins(%wide, %w32 : !single, !single) outs(%wide : !single) -> !single
  %w = quant_ext.dequantize %codes, %eight format(#short) : tensor<8x64xi32>, tensor<8x64xf16> -> !half
  // expected-remark @+1 {{in groups that are multiples of 16}}
  %2 = quant_ext.matmul ins(%x, %w : !half, !half) outs(%x : !half) -> !half
  return
}
