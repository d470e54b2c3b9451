// A Llama decoder layer without its attention, for any number of rows: it
// returns q, k and v, and takes what attention made of them as an argument.
// The sizes are TinyLlama's, and the weights are 4-bit GPTQ in groups of 128.

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1],
                          scale = f16, zero_packing = <axis = 1>>

!narrow = tensor<?x2048xf16>
!heads = tensor<?x256xf16>
!wide = tensor<?x5632xf16>

func.func @layer(
    %x: !narrow, %attention: !narrow,
    %attention_norm: tensor<2048xf16>, %mlp_norm: tensor<2048xf16>,
    %q_codes: tensor<256x2048xi32>, %q_scales: tensor<16x2048xf16>, %q_zeros: tensor<16x256xi32>,
    %k_codes: tensor<256x256xi32>, %k_scales: tensor<16x256xf16>, %k_zeros: tensor<16x32xi32>,
    %v_codes: tensor<256x256xi32>, %v_scales: tensor<16x256xf16>, %v_zeros: tensor<16x32xi32>,
    %o_codes: tensor<256x2048xi32>, %o_scales: tensor<16x2048xf16>, %o_zeros: tensor<16x256xi32>,
    %gate_codes: tensor<256x5632xi32>, %gate_scales: tensor<16x5632xf16>, %gate_zeros: tensor<16x704xi32>,
    %up_codes: tensor<256x5632xi32>, %up_scales: tensor<16x5632xf16>, %up_zeros: tensor<16x704xi32>,
    %down_codes: tensor<704x2048xi32>, %down_scales: tensor<44x2048xf16>, %down_zeros: tensor<44x256xi32>)
    -> (!narrow, !heads, !heads, !narrow) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !narrow
  %narrow = tensor.empty(%rows) : !narrow
  %heads = tensor.empty(%rows) : !heads
  %wide = tensor.empty(%rows) : !wide

  // The projections before attention.
  %normed_x = quant_ext.rms_norm %x, %attention_norm epsilon 1.0e-5 : !narrow, tensor<2048xf16>
  %q_weight = quant_ext.dequantize %q_codes, %q_scales, %q_zeros format(#gptq)
      : tensor<256x2048xi32>, tensor<16x2048xf16>, tensor<16x256xi32> -> tensor<2048x2048xf16>
  %q = quant_ext.matmul ins(%normed_x, %q_weight : !narrow, tensor<2048x2048xf16>)
      outs(%narrow : !narrow) -> !narrow
  %k_weight = quant_ext.dequantize %k_codes, %k_scales, %k_zeros format(#gptq)
      : tensor<256x256xi32>, tensor<16x256xf16>, tensor<16x32xi32> -> tensor<2048x256xf16>
  %k = quant_ext.matmul ins(%normed_x, %k_weight : !narrow, tensor<2048x256xf16>)
      outs(%heads : !heads) -> !heads
  %v_weight = quant_ext.dequantize %v_codes, %v_scales, %v_zeros format(#gptq)
      : tensor<256x256xi32>, tensor<16x256xf16>, tensor<16x32xi32> -> tensor<2048x256xf16>
  %v = quant_ext.matmul ins(%normed_x, %v_weight : !narrow, tensor<2048x256xf16>)
      outs(%heads : !heads) -> !heads

  // The projection after it, and the first residual.
  %o_weight = quant_ext.dequantize %o_codes, %o_scales, %o_zeros format(#gptq)
      : tensor<256x2048xi32>, tensor<16x2048xf16>, tensor<16x256xi32> -> tensor<2048x2048xf16>
  %o = quant_ext.matmul ins(%attention, %o_weight : !narrow, tensor<2048x2048xf16>)
      outs(%narrow : !narrow) -> !narrow
  %h = linalg.add ins(%o, %x : !narrow, !narrow) outs(%narrow : !narrow) -> !narrow

  // SwiGLU.
  %normed_h = quant_ext.rms_norm %h, %mlp_norm epsilon 1.0e-5 : !narrow, tensor<2048xf16>
  %gate_weight = quant_ext.dequantize %gate_codes, %gate_scales, %gate_zeros format(#gptq)
      : tensor<256x5632xi32>, tensor<16x5632xf16>, tensor<16x704xi32> -> tensor<2048x5632xf16>
  %gate = quant_ext.matmul ins(%normed_h, %gate_weight : !narrow, tensor<2048x5632xf16>)
      outs(%wide : !wide) -> !wide
  %up_weight = quant_ext.dequantize %up_codes, %up_scales, %up_zeros format(#gptq)
      : tensor<256x5632xi32>, tensor<16x5632xf16>, tensor<16x704xi32> -> tensor<2048x5632xf16>
  %up = quant_ext.matmul ins(%normed_h, %up_weight : !narrow, tensor<2048x5632xf16>)
      outs(%wide : !wide) -> !wide
  %hidden = quant_ext.gate silu %gate, %up : !wide, !wide -> !wide

  // The way down, and the second residual.
  %down_weight = quant_ext.dequantize %down_codes, %down_scales, %down_zeros format(#gptq)
      : tensor<704x2048xi32>, tensor<44x2048xf16>, tensor<44x256xi32> -> tensor<5632x2048xf16>
  %down = quant_ext.matmul ins(%hidden, %down_weight : !wide, tensor<5632x2048xf16>)
      outs(%narrow : !narrow) -> !narrow
  %y = linalg.add ins(%down, %h : !narrow, !narrow) outs(%narrow : !narrow) -> !narrow
  return %q, %k, %v, %y : !narrow, !heads, !heads, !narrow
}
