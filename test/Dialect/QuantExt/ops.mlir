// RUN: quant-opt %s --mlir-print-local-scope | quant-opt --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --emit-bytecode | quant-opt --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --mlir-print-op-generic | quant-opt --mlir-print-local-scope | FileCheck %s

#gptq_v1 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                             zero_packing = <axis = 1>, zero_offset = 1>
#symmetric = #quant_ext.format<code = ui4, packing = <axis = 1>, block = [1, 64], scale = bf16, zero_offset = 8>
#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN, global = divide>
#mx = #quant_ext.format<code = f8E4M3FN, packing = <axis = 1>, block = [1, 32], scale = f8E8M0FNU>
#uneven = #quant_ext.format<code = ui3, packing = <axis = 0>, block = [32, 1], scale = f32, zero = f16, groups = uneven>
#dense = #quant_ext.record<code = f16, group = 128>
#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = tile, rows = 32, records = 2, warps_n = 4, warps_k = 2, split = 2,
    scaling = fragment, occupancy = 2, blocks = 6, band = 4, weight_stages = 3, input_stages = 5>

// CHECK-LABEL: func @unpack
func.func @unpack(%words: tensor<16x64xi32>, %bytes: tensor<3x2xi8>) {
  // CHECK: quant_ext.unpack %{{.+}} bits 4 packing <axis = 0> : tensor<16x64xi32> -> tensor<128x64xi8>
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<16x64xi32> -> tensor<128x64xi8>
  // The last word is partly used.
  // CHECK: bits 2 packing <axis = 1, order = [0, 2, 1, 3]> : tensor<3x2xi8> -> tensor<3x5xi2>
  %1 = quant_ext.unpack %bytes bits 2 packing <axis = 1, order = [0, 2, 1, 3]> : tensor<3x2xi8> -> tensor<3x5xi2>
  return
}

// The last group is short.
// CHECK-LABEL: func @stored_zeros
// CHECK-SAME: (%[[CODES:.+]]: tensor<25x9xi32>, %[[SCALES:.+]]: tensor<2x9xf16>, %[[ZEROS:.+]]: tensor<2x2xi32>)
func.func @stored_zeros(%codes: tensor<25x9xi32>, %scales: tensor<2x9xf16>, %zeros: tensor<2x2xi32>) {
  // CHECK: quant_ext.dequantize %[[CODES]], %[[SCALES]], %[[ZEROS]]
  // CHECK-SAME: <code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>, zero_offset = 1>
  // CHECK-SAME: -> tensor<200x9xbf16>
  %0 = quant_ext.dequantize %codes, %scales, %zeros format(#gptq_v1)
      : tensor<25x9xi32>, tensor<2x9xf16>, tensor<2x2xi32> -> tensor<200x9xbf16>
  // CHECK: quant_ext.repack 200 by 9 %[[CODES]] : {{.*}} scales(%[[SCALES]] : {{.*}} zeros(%[[ZEROS]] :
  // CHECK-SAME: record(<code = ui4, group = 128, scale = f16, zeros = ui4>)
  %1 = quant_ext.repack 200 by 9 %codes : tensor<25x9xi32> scales(%scales : tensor<2x9xf16>)
      zeros(%zeros : tensor<2x2xi32>) format(#gptq_v1) record(#record) -> tensor<2x1x268xi32>
  return
}

// CHECK-LABEL: func @constant_zero
// CHECK-SAME: (%[[CODES:.+]]: tensor<32x16xi32>, %[[SCALES:.+]]: tensor<32x2xbf16>)
func.func @constant_zero(%codes: tensor<32x16xi32>, %scales: tensor<32x2xbf16>) {
  // CHECK: quant_ext.dequantize %[[CODES]], %[[SCALES]] format({{.*}} scale = bf16, zero_offset = 8>)
  %0 = quant_ext.dequantize %codes, %scales format(#symmetric)
      : tensor<32x16xi32>, tensor<32x2xbf16> -> tensor<32x128xf32>
  // CHECK: quant_ext.repack transposed 128 by 32 %[[CODES]] : {{.*}} scales(%[[SCALES]] :
  // CHECK-SAME: record(<code = ui4, group = 64, scale = bf16, zero = 8>)
  %1 = quant_ext.repack transposed 128 by 32 %codes : tensor<32x16xi32> scales(%scales : tensor<32x2xbf16>)
      format(#symmetric) record(<code = ui4, group = 64, scale = bf16, zero = 8>) -> tensor<1x2x272xi32>
  return
}

// CHECK-LABEL: func @matmul
// CHECK-SAME: (%[[X:.+]]: tensor<?x8xf16>, %[[W:.+]]: tensor<8x8xf16>, %[[BIAS:.+]]: tensor<8xf32>)
func.func @matmul(%x: tensor<?x8xf16>, %w: tensor<8x8xf16>, %bias: tensor<8xf32>) {
  // CHECK: quant_ext.matmul ins(%[[X]], %[[W]] : tensor<?x8xf16>, tensor<8x8xf16>) outs(%[[X]] :
  %0 = quant_ext.matmul ins(%x, %w : tensor<?x8xf16>, tensor<8x8xf16>) outs(%x : tensor<?x8xf16>) -> tensor<?x8xf16>
  // CHECK: quant_ext.matmul transposed portable {schedule = #quant_ext.schedule<family = tile, rows = 32, records = 2, warps_n = 4,
  // CHECK-SAME: warps_k = 2, split = 2, scaling = fragment, occupancy = 2, blocks = 6, band = 4, weight_stages = 3, input_stages = 5>}
  // CHECK-SAME: bias(%[[BIAS]] : tensor<8xf32>)
  %1 = quant_ext.matmul transposed portable {schedule = #schedule} ins(%x, %w : tensor<?x8xf16>, tensor<8x8xf16>)
      bias(%bias : tensor<8xf32>) outs(%x : tensor<?x8xf16>) -> tensor<?x8xf16>
  return
}

// CHECK-LABEL: func @fused_on_tensors
func.func @fused_on_tensors(%x: tensor<?x64xf16>, %records: tensor<1x1x268xi32>, %bias: tensor<9xf32>, %init: tensor<?x9xf32>) {
  // CHECK: quant_ext.fused_matmul <code = ui4, group = 128, scale = f16, zeros = ui4> ins(
  // CHECK-SAME: extras(%{{.+}} : tensor<9xf32>) maps [affine_map<(d0, d1) -> (d1)>]
  // CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[BIAS:.+]]: f32):
  // CHECK-NEXT: %[[TOTAL:.+]] = arith.addf %[[SUM]], %[[BIAS]]
  // CHECK-NEXT: quant_ext.yield %[[TOTAL]] : f32
  // CHECK-NEXT: } -> tensor<?x9xf32>
  %0 = quant_ext.fused_matmul #record ins(%x, %records : tensor<?x64xf16>, tensor<1x1x268xi32>)
      extras(%bias : tensor<9xf32>) maps [affine_map<(m, n) -> (n)>] outs(%init : tensor<?x9xf32>) {
  ^bb0(%sum: f32, %b: f32):
    %total = arith.addf %sum, %b : f32
    quant_ext.yield %total : f32
  } -> tensor<?x9xf32>
  return
}

// CHECK-LABEL: func @fused_on_buffers
func.func @fused_on_buffers(%x: memref<?x64xbf16>, %records: memref<1x?x268xi32>, %y: memref<?x?xf32>) {
  // CHECK-NEXT: {{^ *}}quant_ext.fused_matmul <{{.+}}> schedule <family = tile, {{.+}} maps [] outs(%{{.+}} : memref<?x?xf32>)
  quant_ext.fused_matmul #record schedule #schedule ins(%x, %records : memref<?x64xbf16>, memref<1x?x268xi32>)
      maps [] outs(%y : memref<?x?xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  }
  return
}

// CHECK-LABEL: func @quantization
// CHECK-SAME: (%[[X:[^:]+]]:
func.func @quantization(%x: tensor<?x64xf16>, %lanes: tensor<32x4xi8>) {
  // CHECK: quant_ext.pack %{{.+}} bits 3 packing <axis = 0> : tensor<32x4xi8> -> tensor<3x4xi32>
  %words = quant_ext.pack %lanes bits 3 packing <axis = 0> : tensor<32x4xi8> -> tensor<3x4xi32>
  // CHECK: %[[G:.+]] = quant_ext.global_scale %[[X]] format({{.*}} global = divide>)
  %g = quant_ext.global_scale %x format(#nvfp4) : tensor<?x64xf16> -> tensor<f32>
  // CHECK: quant_ext.quantize %[[X]] global(%[[G]] : tensor<f32>) format({{.*}}) ties toward_zero :
  %codes, %scales = quant_ext.quantize %x global(%g : tensor<f32>) format(#nvfp4) ties toward_zero
      : tensor<?x64xf16> -> tensor<?x32xi8>, tensor<?x4xf8E4M3FN>
  // CHECK: quant_ext.quantize %[[X]] format({{.*}}) round_scales_up min_scale 5.0{{0*}}e-01 :
  %bytes, %powers = quant_ext.quantize %x format(#mx) round_scales_up min_scale 0.5
      : tensor<?x64xf16> -> tensor<?x64xf8E4M3FN>, tensor<?x2xi8>
  // CHECK: quant_ext.swizzle_scales tiles {{.*}} -> tensor<?x1x512xf8E4M3FN>
  %tiles = quant_ext.swizzle_scales tiles %scales : tensor<?x4xf8E4M3FN> -> tensor<?x1x512xf8E4M3FN>
  // CHECK: quant_ext.swizzle_scales columns {{.*}} -> tensor<1x?x16xi8>
  %columns = quant_ext.swizzle_scales columns %powers : tensor<?x2xi8> -> tensor<1x?x16xi8>
  // CHECK: quant_ext.repack_panels weight transposed ?x64 {{.*}} -> tensor<1x?x2304xi32>
  %panels = quant_ext.repack_panels weight transposed ?x64 %codes, %scales format(#nvfp4)
      : tensor<?x32xi8>, tensor<?x4xf8E4M3FN> -> tensor<1x?x2304xi32>
  return
}

// CHECK-LABEL: func @group_index
// CHECK-SAME: (%[[GROUPS:[^:]+]]:
func.func @group_index(%groups: tensor<64xi32>, %codes: tensor<6x8xi32>, %scales: tensor<3x8xf32>, %zeros: tensor<3x8xf16>) {
  // CHECK: quant_ext.dequantize {{.*}} groups(%[[GROUPS]] : tensor<64xi32>) format({{.*}} zero = f16, groups = uneven>)
  %w = quant_ext.dequantize %codes, %scales, %zeros groups(%groups : tensor<64xi32>) format(#uneven)
      : tensor<6x8xi32>, tensor<3x8xf32>, tensor<3x8xf16> -> tensor<64x8xf16>
  // CHECK: %[[ORDER:.+]] = quant_ext.sort_groups %[[GROUPS]] count 3 alignment 16 : tensor<64xi32> -> tensor<128xi32>
  %order = quant_ext.sort_groups %groups count 3 alignment 16 : tensor<64xi32> -> tensor<128xi32>
  // CHECK: quant_ext.repack {{.*}} groups(%[[GROUPS]] : tensor<64xi32>) order(%[[ORDER]] : tensor<128xi32>)
  %records = quant_ext.repack 64 by 8 %codes : tensor<6x8xi32> scales(%scales : tensor<3x8xf32>)
      zeros(%zeros : tensor<3x8xf16>) groups(%groups : tensor<64xi32>) order(%order : tensor<128xi32>)
      format(#uneven) record(<code = ui3, group = 16, scale = f32, zeros = f16>) -> tensor<1x1x384xi32>
  return
}

// CHECK-LABEL: func @layer_ops
// CHECK-SAME: (%[[X:[^:]+]]:
func.func @layer_ops(%x: tensor<?x24xf16>, %pairs: tensor<2x24xi16>, %angles: tensor<2x12xf16>,
                     %scales: tensor<1x24xf16>, %weight: tensor<24xf32>, %gate: tensor<?x1xbf16>) {
  // CHECK: quant_ext.rotate_givens %[[X]], %{{.+}} group 8 : tensor<?x24xf16>, tensor<2x24xi16>,
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 8
      : tensor<?x24xf16>, tensor<2x24xi16>, tensor<2x12xf16>, tensor<1x24xf16>
  // CHECK: quant_ext.rotate_hadamard %[[X]] block 12 : tensor<?x24xf16>
  %1 = quant_ext.rotate_hadamard %x block 12 : tensor<?x24xf16>
  // CHECK: quant_ext.gate gelu_tanh %{{.+}}, %[[X]] limit 7.0{{.*}} -> tensor<?x24xf32>
  %2 = quant_ext.gate gelu_tanh %gate, %x limit 7.0 : tensor<?x1xbf16>, tensor<?x24xf16> -> tensor<?x24xf32>
  // CHECK: quant_ext.rms_norm %[[X]], %{{.+}} epsilon 5.0{{0*}}e-01 : tensor<?x24xf16>, tensor<24xf32>
  %3 = quant_ext.rms_norm %x, %weight epsilon 0.5 : tensor<?x24xf16>, tensor<24xf32>
  return
}

// CHECK-LABEL: func @variants
func.func @variants(%x: tensor<?x128xf16>, %w: tensor<128x128xf16>, %y: tensor<?x128xf32>, %half: tensor<?x8xf32>) {
  // CHECK: %[[DENSE:.+]] = quant_ext.repack 128 by 128 %{{.+}} : tensor<128x128xf16> record(<code = f16, group = 128>)
  %dense = quant_ext.repack 128 by 128 %w : tensor<128x128xf16> record(#dense) -> tensor<1x8x1024xi32>
  // CHECK: quant_ext.pair_records %[[DENSE]][0], %[[DENSE]][64] columns 8 record(
  %both = quant_ext.pair_records %dense[0], %dense[64] columns 8 record(#dense)
      : tensor<1x8x1024xi32>, tensor<1x8x1024xi32> -> tensor<1x1x1024xi32>
  // CHECK: quant_ext.fused_matmul paired <
  %0 = quant_ext.fused_matmul paired #dense ins(%x, %both : tensor<?x128xf16>, tensor<1x1x1024xi32>)
      maps [] outs(%half : tensor<?x8xf32>) {
  ^bb0(%first: f32, %second: f32):
    quant_ext.yield %second : f32
  } -> tensor<?x8xf32>
  // CHECK: quant_ext.fused_matmul diagonal <{{.*}} maps [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>]
  %1 = quant_ext.fused_matmul diagonal #dense ins(%x, %dense : tensor<?x128xf16>, tensor<1x8x1024xi32>)
      extras(%x, %w : tensor<?x128xf16>, tensor<128x128xf16>)
      maps [affine_map<(m, n, r) -> (m, r)>, affine_map<(m, n, r) -> (r, n)>] outs(%y : tensor<?x128xf32>) {
  ^bb0(%sum: f32, %product: f32):
    quant_ext.yield %product : f32
  } -> tensor<?x128xf32>
  return
}

// CHECK-LABEL: func @fused_generic
func.func @fused_generic(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  // CHECK: quant_ext.fused_generic segments 2 ins(%{{.+}} : memref<4x8xf32>) outs(%{{.+}} : memref<4x8xf32>)
  // CHECK-NEXT: ^bb0(%[[IN:.+]]: tensor<?x8xf32>):
  // CHECK-NEXT: quant_ext.yield %[[IN]] : tensor<?x8xf32>
  quant_ext.fused_generic segments 2 ins(%x : memref<4x8xf32>) outs(%y : memref<4x8xf32>) {
  ^bb0(%in: tensor<?x8xf32>):
    quant_ext.yield %in : tensor<?x8xf32>
  }
  return
}

// CHECK-LABEL: func @input_scales
func.func @input_scales(%x: tensor<?x256xi8>, %records: tensor<2x4x268xi32>, %scales: tensor<?x2xf32>,
                        %init: tensor<?x64xf32>) {
  // CHECK: input_scales(%{{.+}} : tensor<?x2xf32>) maps []
  %0 = quant_ext.fused_matmul #record ins(%x, %records : tensor<?x256xi8>, tensor<2x4x268xi32>)
      input_scales(%scales : tensor<?x2xf32>) maps [] outs(%init : tensor<?x64xf32>) {
  ^bb0(%sum: f32):
    quant_ext.yield %sum : f32
  } -> tensor<?x64xf32>
  return
}
