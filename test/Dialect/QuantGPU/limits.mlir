// RUN: quant-opt %s --split-input-file --verify-diagnostics

// Its width in bits, counted in 64, is 0.
// expected-error @+1 {{expected a tile of at most 1048576 elements, got 1x1152921504606846976}}
!tile = !quant_gpu.tile<1x1152921504606846976xf16>

// -----

// expected-error @+1 {{expected 1 to 1024 stages, got 0}}
!ring = !quant_gpu.ring<0 of <1x4x268xi32>>

// -----

// expected-error @+1 {{expected at most 1048576 slots, got 4294967295}}
!mailbox = !quant_gpu.mailbox<4294967295>

// -----

func.func @f() {
  // expected-error @+1 {{attribute 'cluster' failed to satisfy constraint}}
  %0 = quant_gpu.mailbox.create warps 4 cluster 0 : <8>
  return
}

// -----

func.func @f(%tile: !quant_gpu.tile<1x8xf32>, %i: i32) {
  // expected-error @+1 {{expected a tile of scales that has row 8, got '!quant_gpu.tile<1x8xf32>'}}
  %0 = quant_gpu.load_scales %tile[%i, 8] : <1x8xf32>
  return
}
