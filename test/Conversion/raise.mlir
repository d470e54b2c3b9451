// RUN: quant-opt %s --quant-raise --split-input-file --verify-diagnostics | FileCheck %s

// Numbers, and more forms, are in python/test_raise.py.

// CHECK-LABEL: func @batch_with_bias
// CHECK-SAME: (%[[X:[^:]+]]: {{[^%]+}}%[[Q:[^:]+]]: {{[^%]+}}%[[S:[^:]+]]: {{[^%]+}}%[[Z:[^:]+]]: {{[^%]+}}%[[BIAS:[^:]+]]:
// CHECK: %[[ROWS:.+]] = tensor.collapse_shape %[[X]] {{.*}} into tensor<?x64xf16>
// CHECK: %[[CODES:.+]] = tensor.collapse_shape %[[Q]] {{.*}} into tensor<8x64xi4>
// CHECK: %[[WORDS:.+]] = quant_ext.pack %[[CODES]] bits 4 packing <axis = 1>
// CHECK: %[[W:.+]] = quant_ext.dequantize %[[WORDS]], %[[S]], %[[Z]]
// CHECK-SAME: code = ui4, packing = <axis = 1>, block = [1, 32], scale = f16, zero = f16>
// CHECK: %[[Y:.+]] = quant_ext.matmul transposed ins(%[[ROWS]], %[[W]] :
// CHECK: %[[BIASED:.+]] = linalg.generic {{.*}} ins(%[[Y]], %[[BIAS]] : tensor<?x8xf16>, tensor<8xf16>)
// CHECK: %[[RESULT:.+]] = tensor.expand_shape %[[BIASED]] {{.*}} into tensor<?x?x8xf16>
// CHECK: return %[[RESULT]]
func.func @batch_with_bias(%x: tensor<?x?x2x32xf16>, %q: tensor<8x2x32xi4>, %s: tensor<8x2xf16>,
                           %z: tensor<8x2xf16>, %bias: tensor<8xf16>, %b: index, %m: index) -> tensor<?x?x8xf16> {
  %empty = tensor.empty(%b, %m) : tensor<?x?x8xf16>
  %zero = arith.constant 0.0 : f16
  %zeros = linalg.fill ins(%zero : f16) outs(%empty : tensor<?x?x8xf16>) -> tensor<?x?x8xf16>
  %y = linalg.generic {
      indexing_maps = [affine_map<(b, m, n, g, k) -> (n, g)>, affine_map<(b, m, n, g, k) -> (n, g)>,
                       affine_map<(b, m, n, g, k) -> (n, g, k)>, affine_map<(b, m, n, g, k) -> (b, m, g, k)>,
                       affine_map<(b, m, n, g, k) -> (b, m, n)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]}
      ins(%z, %s, %q, %x : tensor<8x2xf16>, tensor<8x2xf16>, tensor<8x2x32xi4>, tensor<?x?x2x32xf16>)
      outs(%zeros : tensor<?x?x8xf16>) {
  ^bb0(%point: f16, %scale: f16, %code: i4, %a: f16, %sum: f16):
    %real = arith.uitofp %code : i4 to f16
    %centered = arith.subf %real, %point : f16
    %w = arith.mulf %scale, %centered : f16
    %term = arith.mulf %w, %a : f16
    %next = arith.addf %sum, %term : f16
    linalg.yield %next : f16
  } -> tensor<?x?x8xf16>
  %biased = linalg.elementwise kind=#linalg.elementwise_kind<add>
      indexing_maps = [affine_map<(b, m, n) -> (b, m, n)>, affine_map<(b, m, n) -> (n)>,
                       affine_map<(b, m, n) -> (b, m, n)>]
      ins(%y, %bias : tensor<?x?x8xf16>, tensor<8xf16>) outs(%empty : tensor<?x?x8xf16>) -> tensor<?x?x8xf16>
  return %biased : tensor<?x?x8xf16>
}

// -----

// Blocks of two dimensions, through maps. The last of each row is short, and the weight has another use.
// CHECK-LABEL: func @fp8_blocks
// CHECK-SAME: %[[Q:[a-z0-9]+]]: tensor<200x256xf8E4M3FN>, %[[S:[a-z0-9]+]]:
// CHECK: %[[OWN:.+]] = linalg.generic
// CHECK: %[[W:.+]] = quant_ext.dequantize %[[Q]], %[[S]] {{.*}} block = [128, 128], scale = f32>
// CHECK: %[[Y:.+]] = quant_ext.matmul ins(%{{.+}}, %[[W]] :
// CHECK: return %[[Y]], %[[OWN]]
func.func @fp8_blocks(%x: tensor<4x200xbf16>, %q: tensor<200x256xf8E4M3FN>, %s: tensor<2x2xf32>)
    -> (tensor<4x256xf32>, tensor<200x256xbf16>) {
  %empty = tensor.empty() : tensor<200x256xbf16>
  %w = linalg.generic {
      indexing_maps = [affine_map<(k, n) -> (k, n)>, affine_map<(k, n) -> (k floordiv 128, n floordiv 128)>,
                       affine_map<(k, n) -> (k, n)>], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s : tensor<200x256xf8E4M3FN>, tensor<2x2xf32>) outs(%empty : tensor<200x256xbf16>) {
  ^bb0(%code: f8E4M3FN, %scale: f32, %out: bf16):
    %real = arith.extf %code : f8E4M3FN to f32
    %scaled = arith.mulf %real, %scale : f32
    %rounded = arith.truncf %scaled : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<200x256xbf16>
  %zeros = arith.constant dense<0.0> : tensor<4x256xf32>
  %y = linalg.matmul ins(%x, %w : tensor<4x200xbf16>, tensor<200x256xbf16>)
      outs(%zeros : tensor<4x256xf32>) -> tensor<4x256xf32>
  return %y, %w : tensor<4x256xf32>, tensor<200x256xbf16>
}

// -----

// Signed codes move up by 128, and so does their zero point.
// CHECK-LABEL: func @one_scale
// CHECK-NOT: quant.dcast
// CHECK: quant_ext.dequantize {{.*}}<code = ui8, packing = <axis = 1>, block = [64, 8], scale = f32, zero_offset = 125>
func.func @one_scale(%x: tensor<4x64xf32>, %q: tensor<64x8x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<4x8xf32> {
  %w = quant.dcast %q : tensor<64x8x!quant.uniform<i8:f32, 0.5:-3>> to tensor<64x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<4x64xf32>, tensor<64x8xf32>) outs(%zeros : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

// Upstream keeps only the exponent of a wide scale.
// CHECK-LABEL: func @wide_scales
// CHECK: arith.truncf %{{.+}} : f32 to f8E8M0FNU
// CHECK: quant_ext.dequantize {{.*}} scale = f8E8M0FNU>
func.func @wide_scales(%x: tensor<32xf16>, %q: tensor<8x32xf4E2M1FN>, %s: tensor<8xf32>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %empty = tensor.empty() : tensor<8x32xf32>
  %all = linalg.broadcast ins(%s : tensor<8xf32>) outs(%empty : tensor<8x32xf32>) dimensions = [1]
  %w = arith.scaling_extf %q, %all : tensor<8x32xf4E2M1FN>, tensor<8x32xf32> to tensor<8x32xf16>
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}
