// The source of linear-1.mlirbc, and of linear-1.module for sm_90a. None of the three is ever
// written again: later releases must open them.

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                          zero_packing = <axis = 1>>

func.func @linear(%x: tensor<?x256xf16>, %codes: tensor<32x64xi32>, %scales: tensor<2x64xf16>,
                  %zeros: tensor<2x8xi32>) -> tensor<?x64xf16> {
  %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
      : tensor<32x64xi32>, tensor<2x64xf16>, tensor<2x8xi32> -> tensor<256x64xf16>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x256xf16>
  %empty = tensor.empty(%rows) : tensor<?x64xf16>
  %y = quant_ext.matmul ins(%x, %w : tensor<?x256xf16>, tensor<256x64xf16>)
      outs(%empty : tensor<?x64xf16>) -> tensor<?x64xf16>
  return %y : tensor<?x64xf16>
}
