// The MLP of a Llama block, down(silu(gate(x)) * up(x)), for any number of rows.
// The sizes are TinyLlama's, and the weights are 4-bit GPTQ in groups of 128.

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1],
                          scale = f16, zero_packing = <axis = 1>>

!narrow = tensor<?x2048xf16>
!wide = tensor<?x5632xf16>

func.func @mlp(
    %x: !narrow,
    %gate_codes: tensor<256x5632xi32>, %gate_scales: tensor<16x5632xf16>, %gate_zeros: tensor<16x704xi32>,
    %up_codes: tensor<256x5632xi32>, %up_scales: tensor<16x5632xf16>, %up_zeros: tensor<16x704xi32>,
    %down_codes: tensor<704x2048xi32>, %down_scales: tensor<44x2048xf16>, %down_zeros: tensor<44x256xi32>)
    -> !narrow {
  %gate_weight = quant_ext.dequantize %gate_codes, %gate_scales, %gate_zeros format(#gptq)
      : tensor<256x5632xi32>, tensor<16x5632xf16>, tensor<16x704xi32> -> tensor<2048x5632xf16>
  %up_weight = quant_ext.dequantize %up_codes, %up_scales, %up_zeros format(#gptq)
      : tensor<256x5632xi32>, tensor<16x5632xf16>, tensor<16x704xi32> -> tensor<2048x5632xf16>
  %down_weight = quant_ext.dequantize %down_codes, %down_scales, %down_zeros format(#gptq)
      : tensor<704x2048xi32>, tensor<44x2048xf16>, tensor<44x256xi32> -> tensor<5632x2048xf16>

  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !narrow
  %wide = tensor.empty(%rows) : !wide
  %narrow = tensor.empty(%rows) : !narrow

  %gate = quant_ext.matmul ins(%x, %gate_weight : !narrow, tensor<2048x5632xf16>)
      outs(%wide : !wide) -> !wide
  %up = quant_ext.matmul ins(%x, %up_weight : !narrow, tensor<2048x5632xf16>)
      outs(%wide : !wide) -> !wide
  %hidden = quant_ext.gate silu %gate, %up : !wide, !wide -> !wide
  %y = quant_ext.matmul ins(%hidden, %down_weight : !wide, tensor<5632x2048xf16>)
      outs(%narrow : !narrow) -> !narrow
  return %y : !narrow
}
