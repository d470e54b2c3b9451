// A 4-bit layer in upstream ops alone, as a host compiler's front end writes it.

func.func @linear(%x: tensor<?x1024xf16>, %codes: tensor<512x8x128xi4>, %scales: tensor<512x8xf16>,
                  %zeros: tensor<512x8xf16>) -> tensor<?x512xf16> {
  %shape = tensor.empty() : tensor<512x8x128xf16>
  %w = linalg.generic {
      indexing_maps = [affine_map<(n, g, k) -> (n, g, k)>, affine_map<(n, g, k) -> (n, g)>,
                       affine_map<(n, g, k) -> (n, g)>, affine_map<(n, g, k) -> (n, g, k)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%codes, %scales, %zeros : tensor<512x8x128xi4>, tensor<512x8xf16>, tensor<512x8xf16>)
      outs(%shape : tensor<512x8x128xf16>) {
  ^bb0(%code: i4, %scale: f16, %zero: f16, %out: f16):
    %real = arith.uitofp %code : i4 to f16
    %centered = arith.subf %real, %zero : f16
    %scaled = arith.mulf %centered, %scale : f16
    linalg.yield %scaled : f16
  } -> tensor<512x8x128xf16>

  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x1024xf16>
  %groups = tensor.expand_shape %x [[0], [1, 2]] output_shape [%rows, 8, 128]
      : tensor<?x1024xf16> into tensor<?x8x128xf16>
  %start = arith.constant 0.0 : f16
  %empty = tensor.empty(%rows) : tensor<?x512xf16>
  %init = linalg.fill ins(%start : f16) outs(%empty : tensor<?x512xf16>) -> tensor<?x512xf16>
  %y = linalg.contract
      indexing_maps = [affine_map<(m, n, g, k) -> (m, g, k)>, affine_map<(m, n, g, k) -> (n, g, k)>,
                       affine_map<(m, n, g, k) -> (m, n)>]
      ins(%groups, %w : tensor<?x8x128xf16>, tensor<512x8x128xf16>)
      outs(%init : tensor<?x512xf16>) -> tensor<?x512xf16>
  return %y : tensor<?x512xf16>
}
