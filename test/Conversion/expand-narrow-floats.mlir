// RUN: quant-opt %s --quant-expand-narrow-floats --canonicalize | FileCheck %s

// CHECK-LABEL: func @widen
// CHECK-NOT: arith.extf %{{.+}} : f{{[48]}}E
// CHECK: arith.bitcast %{{.+}} : f8E4M3FN to i8
// CHECK-NOT: arith.extf %{{.+}} : f{{[48]}}E
func.func @widen(%a: f8E4M3FN, %b: f8E8M0FNU, %c: f4E2M1FN) -> (f16, f32, f32) {
  %0 = arith.extf %a : f8E4M3FN to f16
  %1 = arith.extf %b : f8E8M0FNU to f32
  %2 = arith.extf %c : f4E2M1FN to f32
  return %0, %1, %2 : f16, f32, f32
}

// CHECK-LABEL: func @narrow
// CHECK-NOT: arith.truncf %{{.+}} to f8E4M3FN
// CHECK: %[[Y:.+]] = arith.bitcast %{{.+}} : i8 to f8E4M3FN
// CHECK: return %[[Y]]
func.func @narrow(%x: f32) -> f8E4M3FN {
  %0 = arith.truncf %x : f32 to f8E4M3FN
  return %0 : f8E4M3FN
}

// CHECK-LABEL: func @near_misses
// CHECK-NEXT: arith.extf %{{.+}} : f16 to f32
// CHECK-NEXT: arith.truncf %{{.+}} : f64 to f8E4M3FN
// CHECK-NEXT: arith.truncf %{{.+}} upward : f32 to f8E4M3FN
func.func @near_misses(%half: f16, %double: f64, %single: f32) -> (f32, f8E4M3FN, f8E4M3FN) {
  %0 = arith.extf %half : f16 to f32
  %1 = arith.truncf %double : f64 to f8E4M3FN
  %2 = arith.truncf %single upward : f32 to f8E4M3FN
  return %0, %1, %2 : f32, f8E4M3FN, f8E4M3FN
}
