// RUN: quant-opt %s --split-input-file --verify-diagnostics

// All at their limits, and far more than 2^31 elements.
func.func @largest(%x: tensor<2147483648x16777216xf16>, %w: tensor<16777216x16777216xf16>,
                   %pairs: tensor<64x16777216xi16>, %angles: tensor<64x8388608xf16>,
                   %scales: tensor<1x16777216xf16>) {
  %0 = quant_ext.matmul ins(%x, %w : tensor<2147483648x16777216xf16>, tensor<16777216x16777216xf16>)
      outs(%x : tensor<2147483648x16777216xf16>) -> tensor<2147483648x16777216xf16>
  %1 = quant_ext.rotate_hadamard %x block 1048576 : tensor<2147483648x16777216xf16>
  %2 = quant_ext.rotate_givens %x, %pairs, %angles, %scales group 4096 : tensor<2147483648x16777216xf16>,
      tensor<64x16777216xi16>, tensor<64x8388608xf16>, tensor<1x16777216xf16>
  return
}

// -----

func.func @f(%x: tensor<?x16777217xf16>) {
  // expected-error @+1 {{expected at most 16777216 columns, got 16777217}}
  %0 = quant_ext.rotate_hadamard %x block 1 : tensor<?x16777217xf16>
  return
}

// -----

func.func @f(%x: tensor<2147483649x2xf16>) {
  // expected-error @+1 {{expected at most 2147483648 rows, got 2147483649}}
  %0 = quant_ext.rotate_hadamard %x block 2 : tensor<2147483649x2xf16>
  return
}

// -----

// Its bits, counted in 64, would fit in one word.
func.func @f(%words: tensor<1x1xi32>) {
  // expected-error @+1 {{expected at most 2^56 elements, got 'tensor<4611686018427387905x1xi8>'}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<1x1xi32> -> tensor<4611686018427387905x1xi8>
  return
}

// -----

func.func @f(%words: tensor<1x1xi32>) {
  // expected-error @+1 {{expected at most 128 bits in an element, got 65536}}
  %0 = quant_ext.unpack %words bits 4 packing <axis = 0> : tensor<1x1xi32> -> tensor<8x1xi65536>
  return
}

// -----

func.func @f(%x: tensor<?x2097152xf16>) {
  // expected-error @+1 {{expected at most 1048576 channels in a block, got 2097152}}
  %0 = quant_ext.rotate_hadamard %x block 2097152 : tensor<?x2097152xf16>
  return
}

// -----

func.func @f(%x: tensor<1x8192xf16>, %pairs: tensor<1x8192xi16>, %angles: tensor<1x4096xf16>) {
  // expected-error @+1 {{expected at most 4096 channels in a group, got 8192}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %x group 8192
      : tensor<1x8192xf16>, tensor<1x8192xi16>, tensor<1x4096xf16>, tensor<1x8192xf16>
  return
}

// -----

func.func @f(%x: tensor<1x2xf16>, %pairs: tensor<65x2xi16>, %angles: tensor<65x1xf16>) {
  // expected-error @+1 {{expected at most 64 rounds, got 65}}
  %0 = quant_ext.rotate_givens %x, %pairs, %angles, %x group 2
      : tensor<1x2xf16>, tensor<65x2xi16>, tensor<65x1xf16>, tensor<1x2xf16>
  return
}

// -----

// expected-error @+1 {{expected a block's sizes to be at most 2147483648, got [9223372036854775807, 1]}}
#format = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [9223372036854775807, 1], scale = f16>

// -----

// expected-error @+1 {{expected an order of at most 32 lanes, got 33}}
#packing = #quant_ext.packing<axis = 0, order = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32]>

// -----

func.func @f(%groups: tensor<4xi32>) {
  // expected-error @+1 {{expected at most 16777216 rows of alignment, got 4611686018427387905}}
  %0 = quant_ext.sort_groups %groups count 4 alignment 4611686018427387905 : tensor<4xi32> -> tensor<4xi32>
  return
}

// -----

func.func @f(%w: tensor<128x16xf16>) {
  // expected-error @+1 {{expected at most 16777216 rows, got 9223372036854775807}}
  %0 = quant_ext.repack 9223372036854775807 by 16 %w : tensor<128x16xf16> record(<code = f16, group = 128>)
      -> tensor<1x1x1024xi32>
  return
}

// -----

func.func @f(%r: tensor<1x1x1024xi32>) {
  // expected-error @+1 {{expected at most 16777216 columns of offset, got 9223372036854775807}}
  %0 = quant_ext.pair_records %r[0], %r[9223372036854775807] columns 8 record(<code = f16, group = 128>)
      : tensor<1x1x1024xi32>, tensor<1x1x1024xi32> -> tensor<1x1x1024xi32>
  return
}

// -----

#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16], scale = f8E4M3FN>
func.func @f(%codes: tensor<1x8xi8>, %scales: tensor<1x1xi8>) {
  // expected-error @+1 {{expected a static K, and at least one line, got -1x16}}
  %0 = "quant_ext.repack_panels"(%codes, %scales) <{format = #nvfp4, shape = array<i64: -1, 16>, transposed}>
      : (tensor<1x8xi8>, tensor<1x1xi8>) -> tensor<1x1x2304xi32>
  return
}

// -----

// expected-error @+1 {{expected quant_ext.position from 0 to 65535, got 65536 : i32}}
func.func private @f(tensor<4xf32> {quant_ext.position = 65536 : i32})

// -----

// expected-error @+1 {{expected quant_ext.row_divisor from 1 to 16777216, got 0 : i64}}
func.func private @f() -> (tensor<?xf32> {quant_ext.row_divisor = 0})

// -----

// expected-error @+1 {{expected quant_ext.rows to be the fewest and the most rows, got array<i64: 1>}}
func.func private @f() attributes {quant_ext.rows = array<i64: 1>}

// -----

// expected-error @+1 {{expected quant_ext.initializer to name another function, got @f}}
func.func private @f() attributes {quant_ext.initializer = @f}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected quant_ext.segments from 1 to 16777216, got 1 : ui8}}
  %0 = arith.addf %x, %x {quant_ext.segments = 1 : ui8} : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected quant_ext.thread_tile to be a shape of 1 to 4096 elements, got array<i64: 4096, 2>}}
  %0 = arith.addf %x, %x {quant_ext.thread_tile = array<i64: 4096, 2>} : tensor<4xf32>
  return
}
