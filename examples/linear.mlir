// One linear layer with a bias, for any number of rows. The weight is 4-bit GPTQ
// in groups of 128.

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1],
                          scale = f16, zero_packing = <axis = 1>>

func.func @linear(%x: tensor<?x1024xf16>, %codes: tensor<128x512xi32>, %scales: tensor<8x512xf16>,
                  %zeros: tensor<8x64xi32>, %bias: tensor<512xf16>) -> tensor<?x512xf16> {
  %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
      : tensor<128x512xi32>, tensor<8x512xf16>, tensor<8x64xi32> -> tensor<1024x512xf16>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x1024xf16>
  %empty = tensor.empty(%rows) : tensor<?x512xf16>
  %y = quant_ext.matmul ins(%x, %w : tensor<?x1024xf16>, tensor<1024x512xf16>)
      bias(%bias : tensor<512xf16>) outs(%empty : tensor<?x512xf16>) -> tensor<?x512xf16>
  return %y : tensor<?x512xf16>
}
