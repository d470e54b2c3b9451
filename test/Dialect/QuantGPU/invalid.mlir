// RUN: quant-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected whole panels of an input, swizzled if of several rows, or scales of f32, or records of i32, got 8x128 of 'f16'}}
!tile = !quant_gpu.tile<8x128xf16>

// -----

// expected-error @+1 {{got 8x96 of 'f16'}}
!tile = !quant_gpu.tile<8x96xf16, swizzled>

// -----

// expected-error @+1 {{got 1x4x266 of 'i32'}}
!tile = !quant_gpu.tile<1x4x266xi32>

// -----

// expected-error @+1 {{got 0x4x268 of 'i32'}}
!tile = !quant_gpu.tile<0x4x268xi32>

// -----

func.func @f(%source: memref<?x128xf16>, %i: i32) {
  // expected-error @+1 {{expected a source, offsets and a tile of rank 2, got 2, 1 and 2}}
  %0 = quant_gpu.stage %source[%i] zero_fill stages 2 : memref<?x128xf16> -> <8x128xf16, swizzled>
  return
}

// -----

func.func @f(%source: memref<?x128xbf16>, %i: i32) {
  // expected-error @+1 {{expected a contiguous source of 'f16', got 'memref<?x128xbf16>'}}
  %0 = quant_gpu.stage %source[%i, %i] zero_fill stages 2 : memref<?x128xbf16> -> <8x128xf16, swizzled>
  return
}

// -----

func.func @f(%source: memref<?x128xf16, strided<[256, 1]>>, %i: i32) {
  // expected-error @+1 {{expected a contiguous source of 'f16'}}
  %0 = quant_gpu.stage %source[%i, %i] zero_fill stages 2 : memref<?x128xf16, strided<[256, 1]>> -> <8x128xf16, swizzled>
  return
}

// -----

func.func @f(%source: memref<?x96xf16>, %i: i32) {
  // expected-error @+1 {{expected a source of whole panels, got 'memref<?x96xf16>'}}
  %0 = quant_gpu.stage %source[%i, %i] zero_fill stages 2 : memref<?x96xf16> -> <8x128xf16, swizzled>
  return
}

// -----

func.func @f(%source: memref<2x4x264xi32>, %i: i32) {
  // expected-error @+1 {{expected a source of static depth, with records of 268 words, got 'memref<2x4x264xi32>'}}
  %0 = quant_gpu.stage %source[%i, %i, %i] stages 2 : memref<2x4x264xi32> -> <1x4x268xi32>
  return
}

// -----

func.func @f(%ring: !quant_gpu.ring<2 of <8x128xf16, swizzled>>, %x: memref<?x128xf16>, %i: i32) {
  // expected-error @+1 {{expected a source, offsets and a tile of rank 3, got 2, 2 and 2}}
  quant_gpu.ring.put %ring[%i], %x[%i, %i] : <2 of <8x128xf16, swizzled>>, memref<?x128xf16>
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%x: !quant_gpu.tile<1x4x268xi32>, %w: !quant_gpu.tile<1x4x268xi32>, %sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected an input tile, got '!quant_gpu.tile<1x4x268xi32>'}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = ui4, group = 128, scale = f16, zeros = ui4>) schedule(#schedule)
      : <1x4x268xi32>, <1x4x268xi32>, vector<1x1x4xf32>
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%x: !quant_gpu.tile<16x128xf16, swizzled>, %w: !quant_gpu.tile<1x4x268xi32>, %sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected input of type '!quant_gpu.tile<8x128xf16, swizzled>', got}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = ui4, group = 128, scale = f16, zeros = ui4>) schedule(#schedule)
      : <16x128xf16, swizzled>, <1x4x268xi32>, vector<1x1x4xf32>
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%x: !quant_gpu.tile<8x128xf16, swizzled>, %w: !quant_gpu.tile<1x8x268xi32>, %sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected records of type '!quant_gpu.tile<1x4x268xi32>', got}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = ui4, group = 128, scale = f16, zeros = ui4>) schedule(#schedule)
      : <8x128xf16, swizzled>, <1x8x268xi32>, vector<1x1x4xf32>
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%x: !quant_gpu.tile<8x128xf16, swizzled>, %w: !quant_gpu.tile<1x4x268xi32>, %sums: vector<2x1x4xf32>) {
  // expected-error @+1 {{expected sums of type 'vector<1x1x4xf32>', got 'vector<2x1x4xf32>'}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = ui4, group = 128, scale = f16, zeros = ui4>) schedule(#schedule)
      : <8x128xf16, swizzled>, <1x4x268xi32>, vector<2x1x4xf32>
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected epilogue arguments ('i32', 'i32', 'vector<2xf32>'), got ('f32')}}
  quant_gpu.reduce %sums schedule(#schedule) : vector<1x1x4xf32> {
  ^bb0(%total: f32):
  }
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%sums: vector<4xf32>) {
  // expected-error @+1 {{expected sums of type 'vector<1x1x4xf32>', got 'vector<4xf32>'}}
  quant_gpu.reduce %sums schedule(#schedule) : vector<4xf32> {
  ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
  }
  return
}

// -----

func.func @f(%x: !quant_gpu.tile<8x128xf16, swizzled>, %i: i32) {
  // expected-error @+1 {{expected a tile of records, got '!quant_gpu.tile<8x128xf16, swizzled>'}}
  %0 = quant_gpu.load_record %x[%i, %i] byte %i : <8x128xf16, swizzled> -> vector<4xi32>
  return
}

// -----

func.func @f(%x: !quant_gpu.tile<8x128xf16, swizzled>, %k: i32) {
  // expected-error @+1 {{expected a multiple of 8 below 8 as the row, got 4}}
  %0, %1 = quant_gpu.load_fragments %x[4, %k] : <8x128xf16, swizzled> -> vector<2x2xf16>
  return
}

// -----

func.func @f(%x: !quant_gpu.tile<8x128xf16, swizzled>, %k: i32) {
  // expected-error @+1 {{expected a multiple of 8 below 8 as the row, got 8}}
  %0, %1 = quant_gpu.load_fragments %x[8, %k] : <8x128xf16, swizzled> -> vector<2x2xf16>
  return
}

// -----

func.func @f(%x: !quant_gpu.tile<8x128xf16, swizzled>, %k: i32) {
  // expected-error @+1 {{expected a tile of 'bf16', got '!quant_gpu.tile<8x128xf16, swizzled>'}}
  %0, %1 = quant_gpu.load_fragments %x[0, %k] : <8x128xf16, swizzled> -> vector<2x2xbf16>
  return
}

// -----

func.func @f(%a: vector<4x2xf16>, %b: vector<2x2xbf16>, %sums: vector<4xf32>) {
  // expected-error @+1 {{all of {weights, input} have same element type}}
  %0 = quant_gpu.mma %a, %b, %sums : vector<4x2xf16>, vector<2x2xbf16>, vector<4xf32>
  return
}

// -----

func.func @f(%a: vector<4x4x2xf16>, %x: !quant_gpu.tile<4x128xf16, swizzled>, %k: i32, %sums: vector<1x4xf32>) {
  // expected-error @+1 {{expected a multiple of 8 rows, up to 256, got 4}}
  %0 = quant_gpu.warpgroup_mma %a, %x[%k], %sums : vector<4x4x2xf16>, <4x128xf16, swizzled>, vector<1x4xf32>
  return
}

// -----

func.func @f(%a: vector<4x4x2xbf16>, %x: !quant_gpu.tile<8x128xf16, swizzled>, %k: i32, %sums: vector<1x4xf32>) {
  // expected-error @+1 {{expected a tile of 'bf16'}}
  %0 = quant_gpu.warpgroup_mma %a, %x[%k], %sums : vector<4x4x2xbf16>, <8x128xf16, swizzled>, vector<1x4xf32>
  return
}

// -----

func.func @f(%a: vector<4x4x2xf16>, %x: !quant_gpu.tile<8x128xf16, swizzled>, %k: i32, %sums: vector<2x4xf32>) {
  // expected-error @+1 {{expected sums of type 'vector<1x4xf32>', got 'vector<2x4xf32>'}}
  %0 = quant_gpu.warpgroup_mma %a, %x[%k], %sums : vector<4x4x2xf16>, <8x128xf16, swizzled>, vector<2x4xf32>
  return
}

// -----

func.func @f(%word: i32) {
  // expected-error @+1 {{expected a code that fits in a half of the word, got 'ui4' at bit 13}}
  %0 = quant_gpu.decode ui4 in %word shift 13 column 0 unit 0 : vector<2xf16>
  return
}

// -----

#schedule = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>
func.func @f(%x: !quant_gpu.tile<128x128xf16, swizzled>, %w: !quant_gpu.tile<1x1x2304xi32>, %sums: vector<2x16x4xf32>) {
  // expected-error @+1 {{expected input of type '!quant_gpu.tile<1x1x2304xi32>', got}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = f4E2M1FN, group = 16, scale = f8E4M3FN>) schedule(#schedule)
      : <128x128xf16, swizzled>, <1x1x2304xi32>, vector<2x16x4xf32>
  return
}

// -----

func.func @wide_tile(%a: vector<8xi32>, %x: !quant_gpu.tile<8x128xf16, swizzled>, %k: i32) {
  // expected-error @+1 {{expected a tile of 8-bit codes}}
  %0 = quant_gpu.narrow_mma %a, %x[%k] : <8x128xf16, swizzled> -> vector<1x4xf32>
  return
}

// -----

func.func @narrow_stream(%x: !quant_gpu.tile<8x128xi8, swizzled>, %w: !quant_gpu.tile<1x1x256xi32>, %sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected the tile family for an 8-bit input}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = ui4, group = 128>)
      schedule(<family = stream, rows = 8, records = 1, warps_n = 1, scaling = sum>)
      : <8x128xi8, swizzled>, <1x1x256xi32>, vector<1x1x4xf32>
  return
}

// -----

func.func @bytes(%if: i1, %pair: vector<2xi8>, %y: memref<4xi8>, %i: index) {
  // expected-error @+1 {{expected 16, 32 or 64 bits of the buffer's elements, and an index for each axis}}
  quant_gpu.store_if %if, %pair, %y[%i] : vector<2xi8>, memref<4xi8>
  return
}

// -----

#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = fragment>
func.func @f(%x: !quant_gpu.tile<1x8xf32>, %w: !quant_gpu.tile<1x4x268xi32>, %sums: vector<1x1x4xf32>) {
  // expected-error @+1 {{expected an input tile, got '!quant_gpu.tile<1x8xf32>'}}
  %0 = quant_gpu.contract %x, %w, %sums record(<code = ui4, group = 128, scale = f16, zeros = ui4>) schedule(#schedule)
      : <1x8xf32>, <1x4x268xi32>, vector<1x1x4xf32>
  return
}
