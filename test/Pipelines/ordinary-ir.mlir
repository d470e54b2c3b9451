// What users put around a quantized matmul compiles for the GPU too.

// RUN: quant-compile %s --report 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=remark

#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16, zero_offset = 8>
#each = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#column = affine_map<(m, n) -> (n)>
!rows = tensor<?x96xf32>
!x = tensor<8x128xf16>
!codes = tensor<16x128xi32>
!scales = tensor<1x128xf16>

func.func private @layer(%x: !x, %codes: !codes, %scales: !scales) -> !x {
  %w = quant_ext.dequantize %codes, %scales format(#format) : !codes, !scales -> tensor<128x128xf16>
  %empty = tensor.empty() : !x
  %y = quant_ext.matmul ins(%x, %w : !x, tensor<128x128xf16>) outs(%empty : !x) -> !x
  return %y : !x
}

// Reshapes cost no kernel on the way in.
// CHECK-LABEL: @reshapes{{$}}
// CHECK-NEXT: matmul_128x128
func.func @reshapes(%batch: tensor<2x4x128xf16>, %codes: !codes, %scales: !scales) -> tensor<8x2x64xf16> {
  %x = tensor.collapse_shape %batch [[0, 1], [2]] : tensor<2x4x128xf16> into !x
  %y = call @layer(%x, %codes, %scales) : (!x, !codes, !scales) -> !x
  %heads = tensor.expand_shape %y [[0], [1, 2]] output_shape [8, 2, 64] : !x into tensor<8x2x64xf16>
  return %heads : tensor<8x2x64xf16>
}

// CHECK-LABEL: @slices{{$}}
// CHECK: matmul_128x128
func.func @slices(%wide: tensor<8x256xf16>, %codes: !codes, %scales: !scales) -> tensor<8x64xf16> {
  %x = tensor.extract_slice %wide[0, 128] [8, 128] [1, 1] : tensor<8x256xf16> to !x
  %y = call @layer(%x, %codes, %scales) : (!x, !codes, !scales) -> !x
  %half = tensor.extract_slice %y[0, 64] [8, 64] [1, 1] : !x to tensor<8x64xf16>
  return %half : tensor<8x64xf16>
}

// CHECK-LABEL: @constant_weights, once for its weights
// CHECK: @constant_weights{{$}}
// CHECK-NEXT: matmul_128x128
func.func @constant_weights(%x: !x) -> (!x, !x) {
  %codes = arith.constant dense<0x12345678> : !codes
  %scales = arith.constant dense<0.125> : !scales
  %y = call @layer(%x, %codes, %scales) : (!x, !codes, !scales) -> !x
  return %y, %y : !x, !x
}

// CHECK-LABEL: @dense{{$}}
// CHECK-NEXT: general
func.func @dense(%x: tensor<?x64xf32>, %w: tensor<64x64xf32>) -> tensor<?x64xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x64xf32>) outs(%x : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// CHECK-LABEL: @norm{{$}}
// CHECK-NEXT: general
func.func @norm(%x: tensor<?x64xbf16>, %epsilon: tensor<?xbf16>) -> tensor<?x64xbf16> {
  %squares = arith.mulf %x, %x : tensor<?x64xbf16>
  %sums = linalg.reduce {arith.addf} ins(%squares : tensor<?x64xbf16>) outs(%epsilon : tensor<?xbf16>) dimensions = [1]
  %y = linalg.generic {indexing_maps = [#row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%sums : tensor<?xbf16>) outs(%x : tensor<?x64xbf16>) {
  ^bb0(%sum: bf16, %value: bf16):
    %factor = math.rsqrt %sum : bf16
    %scaled = arith.mulf %value, %factor : bf16
    linalg.yield %scaled : bf16
  } -> tensor<?x64xbf16>
  return %y : tensor<?x64xbf16>
}

// CHECK-LABEL: @transpose{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @transpose(%x: !rows) -> tensor<96x?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : tensor<96x?xf32>
  %y = linalg.transpose ins(%x : !rows) outs(%empty : tensor<96x?xf32>) permutation = [1, 0]
  return %y : tensor<96x?xf32>
}

// CHECK-LABEL: @broadcast{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @broadcast(%x: !rows) -> tensor<?x3x96xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : tensor<?x3x96xf32>
  %y = linalg.broadcast ins(%x : !rows) outs(%empty : tensor<?x3x96xf32>) dimensions = [1]
  return %y : tensor<?x3x96xf32>
}

// CHECK-LABEL: @pad{{$}}
// CHECK-NEXT: general
func.func @pad(%x: !rows) -> tensor<?x101xf32> {
  %zero = arith.constant 0.0 : f32
  %y = tensor.pad %x low[0, 2] high[0, 3] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !rows to tensor<?x101xf32>
  return %y : tensor<?x101xf32>
}

// CHECK-LABEL: @concat{{$}}
// CHECK-NEXT: general
func.func @concat(%x: !rows, %b: tensor<?x7xf32>) -> tensor<?x103xf32> {
  %e = math.exp %x : !rows
  %y = tensor.concat dim(1) %e, %b : (!rows, tensor<?x7xf32>) -> tensor<?x103xf32>
  return %y : tensor<?x103xf32>
}

// CHECK-LABEL: @heads{{$}}
// CHECK-NEXT: general
func.func @heads(%x: !rows) -> tensor<?x3x32xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %e = math.exp %x : !rows
  %h = tensor.expand_shape %e [[0], [1, 2]] output_shape [%rows, 3, 32] : !rows into tensor<?x3x32xf32>
  %y = arith.negf %h : tensor<?x3x32xf32>
  return %y : tensor<?x3x32xf32>
}

// CHECK-LABEL: @head_sums{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @head_sums(%x: !rows) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %zero = arith.constant 0.0 : f32
  %h = tensor.expand_shape %x [[0], [1, 2]] output_shape [%rows, 3, 32] : !rows into tensor<?x3x32xf32>
  %empty_zeros = tensor.empty(%rows) : tensor<?x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty_zeros : tensor<?x3xf32>) -> tensor<?x3xf32>
  %y = linalg.reduce {arith.addf} ins(%h : tensor<?x3x32xf32>) outs(%zeros : tensor<?x3xf32>) dimensions = [2]
  return %y : tensor<?x3xf32>
}

// CHECK-LABEL: @total{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @total(%x: !rows) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %empty_zeros = tensor.empty() : tensor<f32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty_zeros : tensor<f32>) -> tensor<f32>
  %y = linalg.reduce {arith.addf} ins(%x : !rows) outs(%zeros : tensor<f32>) dimensions = [0, 1]
  return %y : tensor<f32>
}

// CHECK-LABEL: @center_columns{{$}}
// CHECK-NEXT: general
// CHECK: general
// CHECK-NOT: general
func.func @center_columns(%x: !rows) -> !rows {
  %zero = arith.constant 0.0 : f32
  %empty_zeros = tensor.empty() : tensor<96xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty_zeros : tensor<96xf32>) -> tensor<96xf32>
  %s = linalg.reduce {arith.addf} ins(%x : !rows) outs(%zeros : tensor<96xf32>) dimensions = [0]
  %y = linalg.generic {indexing_maps = [#column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%s : tensor<96xf32>) outs(%x : !rows) {
  ^bb0(%a: f32, %b: f32):
    %t = arith.subf %b, %a : f32
    linalg.yield %t : f32
  } -> !rows
  return %y : !rows
}

// CHECK-LABEL: @two_orders{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @two_orders(%x: !rows) -> (!rows, tensor<96x?xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : tensor<96x?xf32>
  %y:2 = linalg.generic {indexing_maps = [#each, #each, affine_map<(m, n) -> (n, m)>], iterator_types = ["parallel", "parallel"]}
      ins(%x : !rows) outs(%x, %empty : !rows, tensor<96x?xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %t = math.tanh %a : f32
    linalg.yield %t, %a : f32, f32
  } -> (!rows, tensor<96x?xf32>)
  return %y#0, %y#1 : !rows, tensor<96x?xf32>
}

// CHECK-LABEL: @argmax{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @argmax(%x: !rows) -> (tensor<?xf32>, tensor<?xi32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %zero = arith.constant 0.0 : f32
  %empty_zeros = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty_zeros : tensor<?xf32>) -> tensor<?xf32>
  %none = arith.constant -1 : i32
  %empty_nones = tensor.empty(%rows) : tensor<?xi32>
  %nones = linalg.fill ins(%none : i32) outs(%empty_nones : tensor<?xi32>) -> tensor<?xi32>
  %y:2 = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !rows) outs(%zeros, %nones : tensor<?xf32>, tensor<?xi32>) {
  ^bb0(%a: f32, %best: f32, %at: i32):
    %n = linalg.index 1 : index
    %i = arith.index_cast %n : index to i32
    %more = arith.cmpf ogt, %a, %best : f32
    %v = arith.select %more, %a, %best : f32
    %j = arith.select %more, %i, %at : i32
    linalg.yield %v, %j : f32, i32
  } -> (tensor<?xf32>, tensor<?xi32>)
  return %y#0, %y#1 : tensor<?xf32>, tensor<?xi32>
}

// CHECK-LABEL: @mask{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @mask(%x: !rows, %b: !rows) -> !rows {
  %m = arith.cmpf ogt, %x, %b : !rows
  %y = arith.select %m, %x, %b : tensor<?x96xi1>, !rows
  return %y : !rows
}

// CHECK-LABEL: @constants{{$}}
// CHECK-NEXT: general
func.func @constants(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %k = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %y = arith.mulf %x, %k : tensor<2x2xf32>
  return %y, %k : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @matmul{{$}}
// CHECK-NEXT: general
func.func @matmul(%x: !rows, %w: tensor<96x40xf32>) -> tensor<?x40xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %zero = arith.constant 0.0 : f32
  %empty_zeros = tensor.empty(%rows) : tensor<?x40xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty_zeros : tensor<?x40xf32>) -> tensor<?x40xf32>
  %m = linalg.matmul ins(%x, %w : !rows, tensor<96x40xf32>) outs(%zeros : tensor<?x40xf32>) -> tensor<?x40xf32>
  %y = math.tanh %m : tensor<?x40xf32>
  return %y : tensor<?x40xf32>
}

// CHECK-LABEL: @layer_norm{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @layer_norm(%x: !rows) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %zero = arith.constant 0.0 : f32
  %empty_zeros = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty_zeros : tensor<?xf32>) -> tensor<?xf32>
  %first = linalg.reduce {arith.addf} ins(%x : !rows) outs(%zeros : tensor<?xf32>) dimensions = [1]
  %moved = linalg.generic {indexing_maps = [#row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%first : tensor<?xf32>) outs(%x : !rows) {
  ^bb0(%s: f32, %a: f32):
    %n = arith.constant 96.0 : f32
    %mean = arith.divf %s, %n : f32
    %t = arith.subf %a, %mean : f32
    linalg.yield %t : f32
  } -> !rows
  %second = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%moved : !rows) outs(%zeros : tensor<?xf32>) {
  ^bb0(%a: f32, %s: f32):
    %q = arith.mulf %a, %a : f32
    %t = arith.addf %q, %s : f32
    linalg.yield %t : f32
  } -> tensor<?xf32>
  %y = linalg.generic {indexing_maps = [#row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%second : tensor<?xf32>) outs(%moved : !rows) {
  ^bb0(%s: f32, %a: f32):
    %r = math.rsqrt %s : f32
    %t = arith.mulf %a, %r : f32
    linalg.yield %t : f32
  } -> !rows
  return %y : !rows
}

// CHECK-LABEL: @scalar{{$}}
// CHECK-NEXT: general
// CHECK-NOT: general
func.func @scalar(%x: !rows, %b: tensor<f32>) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %s = tensor.extract %b[] : tensor<f32>
  %e = math.exp %s : f32
  %empty_all = tensor.empty(%rows) : !rows
  %all = linalg.fill ins(%e : f32) outs(%empty_all : !rows) -> !rows
  %y = arith.mulf %x, %all : !rows
  return %y : !rows
}

// CHECK-LABEL: @reverse_rows{{$}}
// CHECK-NEXT: general
func.func @reverse_rows(%x: !rows) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %e = math.exp %x : !rows
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
      outs(%x : !rows) {
  ^bb0(%o: f32):
    %m = linalg.index 0 : index
    %n = linalg.index 1 : index
    %i = affine.apply affine_map<(m)[r] -> (r - 1 - m)>(%m)[%rows]
    %t = tensor.extract %e[%i, %n] : !rows
    linalg.yield %t : f32
  } -> !rows
  return %y : !rows
}

// CHECK-LABEL: @strided{{$}}
// CHECK-NEXT: general
func.func @strided(%x: !rows) -> tensor<?x32xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %e = math.exp %x : !rows
  %y = tensor.extract_slice %e[0, 1] [%rows, 32] [1, 3] : !rows to tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}

// CHECK-LABEL: @swap_halves{{$}}
// CHECK-NEXT: general
func.func @swap_halves(%x: !rows) -> !rows {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !rows
  %e = math.exp %x : !rows
  %a = tensor.extract_slice %e[0, 0] [%rows, 48] [1, 1] : !rows to tensor<?x48xf32>
  %b = tensor.extract_slice %e[0, 48] [%rows, 48] [1, 1] : !rows to tensor<?x48xf32>
  %n = arith.negf %b : tensor<?x48xf32>
  %i = tensor.insert_slice %n into %e[0, 0] [%rows, 48] [1, 1] : tensor<?x48xf32> into !rows
  %y = tensor.insert_slice %a into %i[0, 48] [%rows, 48] [1, 1] : tensor<?x48xf32> into !rows
  return %y : !rows
}
