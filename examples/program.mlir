// A whole program for mlir-runner: a 4-bit linear layer, and a @main that makes up its
// operands and prints the start of the result's diagonal.

#int4 = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                          zero_offset = 8>

func.func @linear(%x: tensor<?x512xf16>, %codes: tensor<64x256xi32>,
                  %scales: tensor<4x256xf16>) -> tensor<?x256xf16> {
  %w = quant_ext.dequantize %codes, %scales format(#int4)
      : tensor<64x256xi32>, tensor<4x256xf16> -> tensor<512x256xf16>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x512xf16>
  %empty = tensor.empty(%rows) : tensor<?x256xf16>
  %y = quant_ext.matmul ins(%x, %w : tensor<?x512xf16>, tensor<512x256xf16>)
      outs(%empty : tensor<?x256xf16>) -> tensor<?x256xf16>
  return %y : tensor<?x256xf16>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 4 : index
  %x = tensor.generate %rows {
  ^bb0(%m: index, %k: index):
    %i = affine.apply affine_map<(m, k) -> ((m + k) mod 3 - 1)>(%m, %k)
    %int = arith.index_cast %i : index to i32
    %value = arith.sitofp %int : i32 to f16
    tensor.yield %value : f16
  } : tensor<?x512xf16>
  %codes = tensor.generate {
  ^bb0(%k: index, %n: index):
    %i = affine.apply affine_map<(k, n) -> ((k * 256 + n) * 2654435761)>(%k, %n)
    %word = arith.index_cast %i : index to i32
    tensor.yield %word : i32
  } : tensor<64x256xi32>
  %scales = arith.constant dense<0.25> : tensor<4x256xf16>

  %y = call @linear(%x, %codes, %scales)
      : (tensor<?x512xf16>, tensor<64x256xi32>, tensor<4x256xf16>) -> tensor<?x256xf16>
  scf.for %i = %c0 to %rows step %c1 {
    %value = tensor.extract %y[%i, %i] : tensor<?x256xf16>
    vector.print %value : f16
  }
  return
}
