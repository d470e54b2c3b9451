// What only looks like a quantized matmul stays exactly as it is.

// RUN: quant-opt %s --split-input-file -o %t.before
// RUN: quant-opt %s --split-input-file --quant-raise --verify-diagnostics -o %t.after
// RUN: diff %t.before %t.after

func.func @squared(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %real = arith.uitofp %q : tensor<8x32xi4> to tensor<8x32xf16>
  %w = arith.mulf %real, %real : tensor<8x32xf16>
  // expected-remark @+1 {{its scale or zero point changes with every term of the sum}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @divided_by_code(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>, %s: tensor<8x32xf16>) -> tensor<8xf16> {
  %real = arith.uitofp %q : tensor<8x32xi4> to tensor<8x32xf16>
  %w = arith.divf %s, %real : tensor<8x32xf16>
  // expected-remark @+1 {{its weight is neither (code - zero) * scale nor code * scale + offset}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @rounded_on_the_way(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %real = arith.uitofp %q : tensor<8x32xi4> to tensor<8x32xf16>
  %narrow = arith.truncf %real : tensor<8x32xf16> to tensor<8x32xf8E4M3FN>
  %wide = arith.extf %narrow : tensor<8x32xf8E4M3FN> to tensor<8x32xf16>
  %w = arith.negf %wide : tensor<8x32xf16>
  // expected-remark @+1 {{its weight is neither (code - zero) * scale nor code * scale + offset}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @scale_for_each_code(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>, %s: tensor<8x32xf16>) -> tensor<8xf16> {
  %real = arith.uitofp %q : tensor<8x32xi4> to tensor<8x32xf16>
  %w = arith.mulf %real, %s : tensor<8x32xf16>
  // expected-remark @+1 {{its scale or zero point changes with every term of the sum}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @sign_extended_then_unsigned(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %wide = arith.extsi %q : tensor<8x32xi4> to tensor<8x32xi32>
  %w = arith.uitofp %wide : tensor<8x32xi32> to tensor<8x32xf16>
  // expected-remark @+1 {{its codes are not integers of 2 to 8 bits}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @other_float(%x: tensor<32xf16>, %q: tensor<8x32xf8E5M2>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %w = arith.extf %q : tensor<8x32xf8E5M2> to tensor<8x32xf16>
  // expected-remark @+1 {{its codes are not integers of 2 to 8 bits, f4E2M1FN or f8E4M3FN}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @float_with_offset(%x: tensor<32xf16>, %q: tensor<8x32xf4E2M1FN>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %real = arith.extf %q : tensor<8x32xf4E2M1FN> to tensor<8x32xf16>
  %one = arith.constant dense<1.0> : tensor<8x32xf16>
  %w = arith.addf %real, %one : tensor<8x32xf16>
  // expected-remark @+1 {{its codes are floats, and have an offset}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @e4m3_scales(%x: tensor<32xf16>, %q: tensor<8x32xf4E2M1FN>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %s = arith.constant dense<1.5> : tensor<8x32xf8E4M3FN>
  %w = arith.scaling_extf %q, %s : tensor<8x32xf4E2M1FN>, tensor<8x32xf8E4M3FN> to tensor<8x32xf16>
  // expected-remark @+1 {{arith.scaling_extf takes no 8-bit scale but f8E8M0FNU}}
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @dynamic_weight(%x: tensor<32xf16>, %q: tensor<?x32xi4>, %y: tensor<?xf16>) -> tensor<?xf16> {
  %w = arith.uitofp %q : tensor<?x32xi4> to tensor<?x32xf16>
  // expected-remark @+1 {{its weight has a dynamic size}}
  %0 = linalg.matvec ins(%w, %x : tensor<?x32xf16>, tensor<32xf16>) outs(%y : tensor<?xf16>) -> tensor<?xf16>
  return %0 : tensor<?xf16>
}

// -----

func.func @maximum(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %w = arith.uitofp %q : tensor<8x32xi4> to tensor<8x32xf16>
  // expected-remark @+1 {{it is no sum of products in f16, bf16 or f32}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(n, k) -> (n, k)>, affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) {
  ^bb0(%a: f16, %b: f16, %sum: f16):
    %term = arith.mulf %a, %b : f16
    %next = arith.maximumf %term, %sum : f16
    linalg.yield %next : f16
  } -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @reversed(%x: tensor<32xf16>, %q: tensor<8x32xi4>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %w = arith.uitofp %q : tensor<8x32xi4> to tensor<8x32xf16>
  // expected-remark @+1 {{its body or its indexing maps are not those of a matmul}}
  %0 = linalg.generic {
      indexing_maps = [affine_map<(n, k) -> (n, 31 - k)>, affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) {
  ^bb0(%a: f16, %b: f16, %sum: f16):
    %term = arith.mulf %a, %b : f16
    %next = arith.addf %term, %sum : f16
    linalg.yield %next : f16
  } -> tensor<8xf16>
  return %0 : tensor<8xf16>
}

// -----

func.func @plain_weight_gets_no_remark(%x: tensor<32xf16>, %q: tensor<8x32xf16>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %w = arith.negf %q : tensor<8x32xf16>
  %0 = linalg.matvec ins(%w, %x : tensor<8x32xf16>, tensor<32xf16>) outs(%y : tensor<8xf16>) -> tensor<8xf16>
  return %0 : tensor<8xf16>
}
