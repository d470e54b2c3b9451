// RUN: quant-opt %s --transform-interpreter --cse --canonicalize | FileCheck %s

// Numbers, for all ops and awkward tiles, are in python/test_interfaces.py.

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                          zero_packing = <axis = 1>>

// CHECK-LABEL: func @layer
// CHECK-NOT: quant_ext
// CHECK: scf.forall (%[[M:.+]], %[[N:.+]]) in
// CHECK: %[[X:.+]] = quant_ext.rms_norm {{.*}} : tensor<?x256xf16>
// CHECK: %[[W:.+]] = quant_ext.dequantize
// CHECK-SAME: tensor<32x16xi32>, tensor<2x16xf16>, tensor<2x2xi32> -> tensor<256x16xf16>
// CHECK: %[[Y:.+]] = quant_ext.matmul ins(%[[X]], %[[W]] :
// CHECK: %[[EXP:.+]] = linalg.exp ins(%[[Y]] : tensor<?x16xf16>)
// CHECK: tensor.parallel_insert_slice %[[EXP]]
func.func @layer(%x: tensor<?x256xf16>, %norm: tensor<256xf16>, %codes: tensor<32x64xi32>,
                 %scales: tensor<2x64xf16>, %zeros: tensor<2x8xi32>, %init: tensor<?x64xf16>) -> tensor<?x64xf16> {
  %normal = quant_ext.rms_norm %x, %norm epsilon 1.0e-5 : tensor<?x256xf16>, tensor<256xf16>
  %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
      : tensor<32x64xi32>, tensor<2x64xf16>, tensor<2x8xi32> -> tensor<256x64xf16>
  %y = quant_ext.matmul ins(%normal, %w : tensor<?x256xf16>, tensor<256x64xf16>)
      outs(%init : tensor<?x64xf16>) -> tensor<?x64xf16>
  %0 = linalg.exp ins(%y : tensor<?x64xf16>) outs(%init : tensor<?x64xf16>) -> tensor<?x64xf16>
  return %0 : tensor<?x64xf16>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %exp = transform.structured.match ops{["linalg.exp"]} in %root : (!transform.any_op) -> !transform.any_op
    %ours = transform.structured.match ops{["quant_ext.matmul", "quant_ext.dequantize", "quant_ext.rms_norm"]}
        in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.tile_using_forall %exp tile_sizes [8, 16]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fused, %same = transform.structured.fuse_into_containing_op %ours into %loop
        : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
