// RUN: quant-opt %s --quant-lay-out --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --quant-lay-out=chip=sm_100a --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=NATIVE
// RUN: quant-opt %s --quant-lay-out=chip=sm_120a --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=NATIVE

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16, zero_packing = <axis = 1>>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>

// CHECK-LABEL: func @bias
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]+}}%[[CODES:[a-z0-9_]+]]: {{[^%]+}}%[[SCALES:[a-z0-9_]+]]: {{[^%]+}}%[[ZEROS:[a-z0-9_]+]]: {{[^%]+}}%[[BIAS:[a-z0-9_]+]]: {{[^%]+}}%[[INIT:[a-z0-9_]+]]:
// CHECK-NOT: quant_ext.dequantize
// CHECK: %[[RECORDS:.+]] = quant_ext.repack 192 by 24 %[[CODES]] : {{.*}} scales(%[[SCALES]] : {{.*}} zeros(%[[ZEROS]] :
// CHECK-SAME: record(<code = ui4, group = 64, scale = f16, zeros = ui4>) -> tensor<2x2x{{[0-9]+}}xi32>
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

// A whole column is one group, whose scale waits for the epilogue. The returned weight keeps its dequantize.
// CHECK-LABEL: func @transposed_and_padded
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK: %[[W:.+]] = quant_ext.dequantize
// CHECK: %[[SCALES:.+]] = tensor.collapse_shape
// CHECK: %[[PADDED:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<3x64xf16>)
// CHECK: tensor.extract %[[X]][
// CHECK: %[[RECORDS:.+]] = quant_ext.repack transposed 40 by 8 {{.*}} record(<code = ui4, group = 128, zero = 8>)
// CHECK: %[[Y:.+]] = quant_ext.fused_matmul {{.*}} ins(%[[PADDED]], %[[RECORDS]] : {{.*}} extras(%[[SCALES]] :
// CHECK: arith.mulf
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
// CHECK-COUNT-2: quant_ext.matmul
// CHECK-NOT: quant_ext.repack
func.func @near_misses(%x: !half, %wide: !single, %codes: tensor<8x64xi32>, %one: tensor<1x64xf16>) {
  // A thin matmul stays for an epilogue, without a remark.
  %0 = quant_ext.matmul ins(%x, %x : !half, !half) outs(%x : !half) -> !half
  %w32 = quant_ext.dequantize %codes, %one format(#whole) : tensor<8x64xi32>, tensor<1x64xf16> -> !single
  // expected-remark @+1 {{its input is not f16 or bf16}}
  %1 = quant_ext.matmul ins(%wide, %w32 : !single, !single) outs(%wide : !single) -> !single
  return
}

// CHECK-LABEL: func @short_groups
// CHECK: %[[WEIGHT:.*]] = quant_ext.dequantize
// CHECK: %[[RECORDS:.*]] = quant_ext.repack 64 by 64 %[[WEIGHT]] {{.*}}record(<code = f16
// CHECK: quant_ext.fused_matmul {{.*}}%[[RECORDS]]
func.func @short_groups(%x: !half, %codes: tensor<8x64xi32>, %eight: tensor<8x64xf16>) {
  %w = quant_ext.dequantize %codes, %eight format(#short) : tensor<8x64xi32>, tensor<8x64xf16> -> !half
  // expected-remark @+1 {{kept in 16 bits: its groups are not multiples of 16 along K}}
  %2 = quant_ext.matmul ins(%x, %w : !half, !half) outs(%x : !half) -> !half
  return
}

// -----

#even = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16, groups = even>
#uneven = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16, groups = uneven>
!x = tensor<?x128xf16>
!w = tensor<128x128xf16>
!codes = tensor<16x128xi32>
!scales = tensor<2x128xf16>

// CHECK-LABEL: func @act_order
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[GROUPS:[a-z0-9_]+]]:
// CHECK: %[[ORDER:.+]] = quant_ext.sort_groups %[[GROUPS]] count 2 alignment 1 : {{.*}} -> tensor<128xi32>
// CHECK: %[[PERMUTED:.+]] = linalg.generic
// CHECK: tensor.extract %[[ORDER]][
// CHECK: tensor.extract %[[X]][
// CHECK: %[[RECORDS:.+]] = quant_ext.repack {{.*}} order(%[[ORDER]] : {{.*}} group = 64,
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[PERMUTED]], %[[RECORDS]] :
func.func @act_order(%x: !x, %groups: tensor<128xi32>, %codes: !codes, %scales: !scales) -> !x {
  %w = quant_ext.dequantize %codes, %scales groups(%groups : tensor<128xi32>) format(#even) : !codes, !scales -> !w
  %y = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  return %y : !x
}

// Each group is padded to whole fragments, which makes K longer.
// CHECK-LABEL: func @uneven_groups
// CHECK: quant_ext.sort_groups %{{.+}} count 2 alignment 16 : {{.*}} -> tensor<192xi32>
// CHECK: quant_ext.fused_matmul <code = ui4, group = 16, {{.*}} : tensor<?x192xf16>,
func.func @uneven_groups(%x: !x, %groups: tensor<128xi32>, %codes: !codes, %scales: !scales) -> !x {
  %w = quant_ext.dequantize %codes, %scales groups(%groups : tensor<128xi32>) format(#uneven) : !codes, !scales -> !w
  %y = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @dense
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:{{[^%]+}}%[[W:[a-z0-9_]+]]:
// CHECK: %[[RECORDS:.+]] = quant_ext.repack 128 by 128 %[[W]] : tensor<128x128xf16> record(<code = f16, group = 128>)
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[X]], %[[RECORDS]] :
func.func @dense(%x: !x, %w: !w) -> !x {
  %y = quant_ext.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  return %y : !x
}

// -----

!x = tensor<?x256xf16>
!pairs = tensor<2x256xi16>
!angles = tensor<2x128xf16>
!scales = tensor<1x256xf16>

// The rotation of the identity is the weight.
// CHECK-LABEL: func @givens
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK: %[[IDENTITY:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<128x256xf16>)
// CHECK: %[[BLOCKS:.+]] = quant_ext.rotate_givens %[[IDENTITY]],
// CHECK: %[[RECORDS:.+]] = quant_ext.repack 128 by 256 %[[BLOCKS]] :
// CHECK: %[[Y:.+]] = quant_ext.fused_matmul diagonal {{.*}} ins(%[[X]], %[[RECORDS]] :
// CHECK: return %[[Y]]
func.func @givens(%x: !x, %pairs: !pairs, %angles: !angles, %scales: !scales) -> !x {
  %y = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 64 : !x, !pairs, !angles, !scales
  return %y : !x
}

// CHECK-LABEL: func @givens_too_wide
// CHECK-COUNT-2: quant_ext.rotate_givens %arg
// CHECK-NEXT: return
func.func @givens_too_wide(%x: !x, %single: tensor<?x256xf32>, %pairs: !pairs, %angles: !angles, %scales: !scales) {
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 256 : !x, !pairs, !angles, !scales
  %1 = quant_ext.rotate_givens %single, %pairs, %angles, %scales group 64 : tensor<?x256xf32>, !pairs, !angles, !scales
  return
}

// -----

#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN, global = multiply>
!codes = tensor<64x32xi8>
!scales = tensor<64x4xf8E4M3FN>
!matrix = tensor<64x64xbf16>

// Without such instructions the input is widened. Either way both global scales wait for the epilogue.
// CHECK-LABEL: func @both_in_fp4
// CHECK: %[[WIDE:.+]] = quant_ext.dequantize {{.*}} scale = f8E4M3FN>) {{.*}} -> tensor<64x64xf16>
// CHECK: quant_ext.fused_matmul {{.*}} ins(%[[WIDE]], {{.*}} : tensor<f32>, tensor<f32>)
// NATIVE-LABEL: func @both_in_fp4
// NATIVE: %[[INPUT:.+]] = quant_ext.repack_panels transposed 64x64
// NATIVE: %[[WEIGHT:.+]] = quant_ext.repack_panels weight transposed 64x64
// NATIVE: quant_ext.fused_matmul {{.*}} ins(%[[INPUT]], %[[WEIGHT]] : {{.*}} : tensor<f32>, tensor<f32>)
// NATIVE-COUNT-2: arith.mulf
// The portable one takes records everywhere.
// NATIVE-NOT: quant_ext.repack_panels
// NATIVE: quant_ext.repack transposed
func.func @both_in_fp4(%codes: !codes, %scales: !scales, %global: tensor<f32>, %init: !matrix) -> (!matrix, !matrix) {
  %a = quant_ext.dequantize %codes, %scales global(%global : tensor<f32>) format(#nvfp4) : !codes, !scales -> !matrix
  %0 = quant_ext.matmul transposed ins(%a, %a : !matrix, !matrix) outs(%init : !matrix) -> !matrix
  %1 = quant_ext.matmul transposed portable ins(%a, %a : !matrix, !matrix) outs(%init : !matrix) -> !matrix
  return %0, %1 : !matrix, !matrix
}
