// Each public op. This file and its bytecode are never written again: later releases must open them.

#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [32, 1], scale = f16,
                          zero_packing = <axis = 1, order = [0, 2, 4, 6, 1, 3, 5, 7]>, zero_offset = 1,
                          groups = even>
#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN,
                           global = divide>

func.func @layer(%x: tensor<?x64xf16>, %norm: tensor<64xf16>, %pairs: tensor<2x64xi16>,
                 %angles: tensor<2x32xf16>, %channels: tensor<1x64xf16>, %codes: tensor<64x64xi8>,
                 %scales: tensor<2x64xf16>, %zeros: tensor<2x8xi32>, %groups: tensor<64xi32>)
    -> (tensor<?x64xi8>, tensor<?x1x512xf8E4M3FN>) {
  %0 = quant_ext.rms_norm %x, %norm epsilon 1.0e-5 : tensor<?x64xf16>, tensor<64xf16>
  %1 = quant_ext.rotate_givens %0, %pairs, %angles, %channels group 32
      : tensor<?x64xf16>, tensor<2x64xi16>, tensor<2x32xf16>, tensor<1x64xf16>
  %2 = quant_ext.rotate_hadamard %1 block 16 : tensor<?x64xf16>
  %words = quant_ext.pack %codes bits 4 packing <axis = 0> : tensor<64x64xi8> -> tensor<8x64xi32>
  %w = quant_ext.dequantize %words, %scales, %zeros groups(%groups : tensor<64xi32>) format(#gptq)
      : tensor<8x64xi32>, tensor<2x64xf16>, tensor<2x8xi32> -> tensor<64x64xf16>
  %3 = quant_ext.matmul transposed portable ins(%2, %w : tensor<?x64xf16>, tensor<64x64xf16>)
      bias(%norm : tensor<64xf16>) outs(%x : tensor<?x64xf16>) -> tensor<?x64xf16>
  %4 = quant_ext.gate gelu_tanh %3, %x limit 7.0 : tensor<?x64xf16>, tensor<?x64xf16> -> tensor<?x64xf16>
  %global = quant_ext.global_scale %4 format(#nvfp4) : tensor<?x64xf16> -> tensor<f32>
  %5, %6 = quant_ext.quantize %4 global(%global : tensor<f32>) format(#nvfp4) ties toward_zero min_scale 0.5
      : tensor<?x64xf16> -> tensor<?x32xi8>, tensor<?x4xf8E4M3FN>
  %7 = quant_ext.unpack %5 bits 4 packing <axis = 1> : tensor<?x32xi8> -> tensor<?x64xi8>
  %8 = quant_ext.swizzle_scales tiles %6 : tensor<?x4xf8E4M3FN> -> tensor<?x1x512xf8E4M3FN>
  return %7, %8 : tensor<?x64xi8>, tensor<?x1x512xf8E4M3FN>
}
