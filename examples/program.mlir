// A whole program for mlir-runner, in upstream ops alone: a 4-bit linear layer as IREE and
// torch-mlir write it, and a @main that makes up its operands and prints part of its result.

#code = affine_map<(n, g, k) -> (n, g, k)>
#group = affine_map<(n, g, k) -> (n, g)>

func.func @linear(%x: tensor<?x4x128xf16>, %codes: tensor<256x4x128xi4>,
                  %scales: tensor<256x4xf16>, %zeros: tensor<256x4xf16>) -> tensor<?x256xf16> {
  %empty = tensor.empty() : tensor<256x4x128xf16>
  %w = linalg.generic {indexing_maps = [#code, #group, #group, #code],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%codes, %scales, %zeros : tensor<256x4x128xi4>, tensor<256x4xf16>, tensor<256x4xf16>)
      outs(%empty : tensor<256x4x128xf16>) {
  ^bb0(%code: i4, %scale: f16, %zero: f16, %out: f16):
    %wide = arith.extui %code : i4 to i32
    %float = arith.uitofp %wide : i32 to f16
    %steps = arith.subf %float, %zero : f16
    %value = arith.mulf %steps, %scale : f16
    linalg.yield %value : f16
  } -> tensor<256x4x128xf16>

  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x4x128xf16>
  %nothing = arith.constant 0.0 : f16
  %result = tensor.empty(%rows) : tensor<?x256xf16>
  %start = linalg.fill ins(%nothing : f16) outs(%result : tensor<?x256xf16>) -> tensor<?x256xf16>
  %y = linalg.contract indexing_maps = [affine_map<(m, n, g, k) -> (m, g, k)>,
                                        affine_map<(m, n, g, k) -> (n, g, k)>,
                                        affine_map<(m, n, g, k) -> (m, n)>]
      ins(%x, %w : tensor<?x4x128xf16>, tensor<256x4x128xf16>)
      outs(%start : tensor<?x256xf16>) -> tensor<?x256xf16>
  return %y : tensor<?x256xf16>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 4 : index
  %x = tensor.generate %rows {
  ^bb0(%m: index, %g: index, %k: index):
    %i = affine.apply affine_map<(m, g, k) -> ((m + g + k) mod 3 - 1)>(%m, %g, %k)
    %int = arith.index_cast %i : index to i32
    %value = arith.sitofp %int : i32 to f16
    tensor.yield %value : f16
  } : tensor<?x4x128xf16>
  %codes = tensor.generate {
  ^bb0(%n: index, %g: index, %k: index):
    %i = affine.apply affine_map<(n, g, k) -> ((n * 512 + g * 128 + k) * 7919 mod 1009)>(%n, %g, %k)
    %code = arith.index_cast %i : index to i4
    tensor.yield %code : i4
  } : tensor<256x4x128xi4>
  %scales = arith.constant dense<0.25> : tensor<256x4xf16>
  %zeros = arith.constant dense<8.0> : tensor<256x4xf16>

  %y = call @linear(%x, %codes, %scales, %zeros)
      : (tensor<?x4x128xf16>, tensor<256x4x128xi4>, tensor<256x4xf16>, tensor<256x4xf16>)
      -> tensor<?x256xf16>
  scf.for %i = %c0 to %rows step %c1 {
    %value = tensor.extract %y[%i, %i] : tensor<?x256xf16>
    vector.print %value : f16
  }
  return
}
