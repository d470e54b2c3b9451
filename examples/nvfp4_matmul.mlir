// A block-scaled matmul with both operands in NVFP4, for any number of rows.
// The activations arrive in 16 bits and are quantized here. The weight is
// [outputs, inputs], as Model Optimizer stores it.

#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16],
                           scale = f8E4M3FN, global = multiply>

!input = tensor<?x1024xbf16>
!weight = tensor<512x1024xbf16>
!output = tensor<?x512xbf16>

func.func @matmul(%x: !input, %w_codes: tensor<512x512xi8>, %w_scales: tensor<512x64xf8E4M3FN>,
                  %w_global: tensor<f32>) -> !output {
  %x_global = quant_ext.global_scale %x format(#nvfp4) : !input -> tensor<f32>
  %x_codes, %x_scales = quant_ext.quantize %x global(%x_global : tensor<f32>) format(#nvfp4)
      : !input -> tensor<?x512xi8>, tensor<?x64xf8E4M3FN>

  // These two say how to read the operands. The matmul's kernel takes the codes.
  %a = quant_ext.dequantize %x_codes, %x_scales global(%x_global : tensor<f32>) format(#nvfp4)
      : tensor<?x512xi8>, tensor<?x64xf8E4M3FN> -> !input
  %b = quant_ext.dequantize %w_codes, %w_scales global(%w_global : tensor<f32>) format(#nvfp4)
      : tensor<512x512xi8>, tensor<512x64xf8E4M3FN> -> !weight

  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !input
  %empty = tensor.empty(%rows) : !output
  %y = quant_ext.matmul transposed ins(%a, %b : !input, !weight) outs(%empty : !output) -> !output
  return %y : !output
}
