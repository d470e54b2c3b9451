// RUN: quant-opt %s --quant-hoist-initializer | FileCheck %s
// RUN: quant-opt %s --quant-hoist-initializer --quant-hoist-initializer | FileCheck %s

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16>
#record = #quant_ext.record<code = ui4, group = 64, scale = f16>
#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN>
!fp4 = tensor<8x32xi8>
!fp8 = tensor<8x4xf8E4M3FN>
!panels = tensor<1x1x2304xi32>
!codes = tensor<16x16xi32>
!scales = tensor<2x16xf16>
!records = tensor<1x1x272xi32>

// CHECK-LABEL: func @arguments_prepare(
// CHECK-SAME: %[[SCALES:.+]]: tensor<2x16xf16> {quant_ext.position = 0 : i32}, %[[CODES:.+]]: tensor<16x16xi32> {quant_ext.position = 2 : i32})
// CHECK: %[[RECORDS:.+]] = quant_ext.repack 128 by 16 %[[CODES]] : {{.*}} scales(%[[SCALES]] :
// CHECK: return %[[RECORDS]]
// CHECK-LABEL: func @arguments(
// CHECK-SAME: %[[X:.+]]: tensor<4xf16> {quant_ext.position = 1 : i32}, %[[RECORDS:.+]]: tensor<1x1x272xi32> {quant_ext.prepared})
// CHECK-SAME: quant_ext.initializer = @arguments_prepare
// CHECK-NEXT: return %[[X]], %[[RECORDS]]
func.func @arguments(%scales: !scales, %x: tensor<4xf16>, %codes: !codes) -> (tensor<4xf16>, !records) {
  %0 = quant_ext.repack 128 by 16 %codes : !codes scales(%scales : !scales) format(#format) record(#record) -> !records
  return %x, %0 : tensor<4xf16>, !records
}

// The codes go to both functions, and the constant is copied.
// CHECK-LABEL: func @shared_prepare(
// CHECK-SAME: %[[CODES:.+]]: tensor<16x16xi32> {quant_ext.position = 0 : i32})
// CHECK: %[[SCALES:.+]] = arith.constant
// CHECK: quant_ext.repack 128 by 16 %[[CODES]] : {{.*}} scales(%[[SCALES]] :
// CHECK-LABEL: func @shared(
// CHECK-SAME: %[[CODES:.+]]: tensor<16x16xi32> {quant_ext.position = 0 : i32}, %{{.+}} {quant_ext.prepared})
// CHECK-NOT: quant_ext.repack
// CHECK: quant_ext.dequantize %[[CODES]],
func.func @shared(%codes: !codes, %x: tensor<4x128xf16>, %init: tensor<4x16xf16>) -> (!records, tensor<4x16xf16>) {
  %scales = arith.constant dense<0.5> : !scales
  %0 = quant_ext.repack 128 by 16 %codes : !codes scales(%scales : !scales) format(#format) record(#record) -> !records
  %1 = quant_ext.dequantize %codes, %scales format(#format) : !codes, !scales -> tensor<128x16xf16>
  %2 = quant_ext.matmul ins(%x, %1 : tensor<4x128xf16>, tensor<128x16xf16>) outs(%init : tensor<4x16xf16>) -> tensor<4x16xf16>
  return %0, %2 : !records, tensor<4x16xf16>
}

// The ops on the way to a repack move too, and only the last result is kept.
// CHECK-LABEL: func @chain_prepare(
// CHECK: %[[NEGATED:.+]] = arith.negf
// CHECK: %[[RECORDS:.+]] = quant_ext.repack {{.*}} scales(%[[NEGATED]] :
// CHECK: %[[PAIRED:.+]] = quant_ext.pair_records %[[RECORDS]][0], %[[RECORDS]][8]
// CHECK: return %[[PAIRED]] :
// CHECK-LABEL: func @chain(
// CHECK-SAME: %[[PAIRED:[a-z0-9_]+]]: tensor<1x1x272xi32> {quant_ext.prepared})
// CHECK-NEXT: return %[[PAIRED]]
func.func @chain(%codes: !codes, %scales: !scales) -> !records {
  %negated = arith.negf %scales : !scales
  %0 = quant_ext.repack 128 by 16 %codes : !codes scales(%negated : !scales) format(#format) record(#record) -> !records
  %1 = quant_ext.pair_records %0[0], %0[8] columns 8 record(#record) : !records, !records -> !records
  return %1 : !records
}

// Each call needs the order of the rows, to permute its input.
// CHECK-LABEL: func @order_prepare(
// CHECK-NEXT: quant_ext.sort_groups
// CHECK-LABEL: func @order(
// CHECK-SAME: %[[ORDER:[a-z0-9_]+]]: tensor<64xi32> {quant_ext.prepared})
// CHECK-NEXT: return %[[ORDER]]
func.func @order(%groups: tensor<64xi32>) -> tensor<64xi32> {
  %0 = quant_ext.sort_groups %groups count 2 alignment 1 : tensor<64xi32> -> tensor<64xi32>
  return %0 : tensor<64xi32>
}

// CHECK-LABEL: func @panels_prepare(
// CHECK-NEXT: quant_ext.repack_panels weight
// CHECK-NEXT: return
// CHECK-LABEL: func @panels(
// CHECK-NEXT: quant_ext.repack_panels transposed
// CHECK-NEXT: return
func.func @panels(%x: !fp4, %x_scales: !fp8, %w: !fp4, %w_scales: !fp8) -> (!panels, !panels) {
  %0 = quant_ext.repack_panels transposed 8x64 %x, %x_scales format(#nvfp4) : !fp4, !fp8 -> !panels
  %1 = quant_ext.repack_panels weight transposed 8x64 %w, %w_scales format(#nvfp4) : !fp4, !fp8 -> !panels
  return %0, %1 : !panels, !panels
}

// CHECK-NOT: _prepare
// CHECK-LABEL: func @read_by_others(
// CHECK-NEXT: quant_ext.repack
func.func @read_by_others(%codes: !codes, %scales: !scales) -> (!records, !scales) {
  %0 = quant_ext.repack 128 by 16 %codes : !codes scales(%scales : !scales) format(#format) record(#record) -> !records
  return %0, %scales : !records, !scales
}

// CHECK-NOT: _prepare
// CHECK-LABEL: func @callee(
// CHECK-NEXT: quant_ext.repack
func.func @callee(%codes: !codes, %scales: !scales) -> !records {
  %0 = quant_ext.repack 128 by 16 %codes : !codes scales(%scales : !scales) format(#format) record(#record) -> !records
  return %0 : !records
}

func.func @caller(%codes: !codes, %scales: !scales) -> !records {
  %0 = call @callee(%codes, %scales) : (!codes, !scales) -> !records
  return %0 : !records
}
