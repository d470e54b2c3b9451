// RUN: quant-opt %s --quant-gpu-distribute=chip=sm_120a | FileCheck %s --implicit-check-not=quant_gpu.contract
// RUN: quant-opt %s --quant-gpu-distribute=chip=sm_100a | FileCheck %s --check-prefix=TENSOR

#zeros = #quant_ext.record<code = ui4, group = 64, scale = f16, zeros = ui4>
#constant = #quant_ext.record<code = ui4, group = 128, scale = f16, zero = 8>
#sum = #quant_ext.schedule<family = stream, rows = 8, records = 1, warps_n = 4, scaling = sum>
#fragment = #quant_ext.schedule<family = stream, rows = 16, records = 1, warps_n = 4, scaling = fragment>
#tile = #quant_ext.schedule<family = tile, rows = 16, records = 1, warps_n = 4, scaling = fragment>
#panel = #quant_ext.schedule<family = panel, rows = 128, records = 2, warps_n = 4, scaling = fragment>
!rows8 = !quant_gpu.tile<8x128xf16, swizzled>
!rows16 = !quant_gpu.tile<16x128xf16, swizzled>
!brain = !quant_gpu.tile<8x128xbf16, swizzled>
!with_zeros = !quant_gpu.tile<1x4x276xi32>
!without_zeros = !quant_gpu.tile<1x4x264xi32>

// Raw codes, as subnormals, are multiplied, and so are ones; each of the two groups is then corrected.
// CHECK-LABEL: func @sum_scaling
// CHECK-DAG: quant_gpu.load_record {{.*}} -> vector<2xi8>
// CHECK-DAG: %[[ONES:.+]] = arith.constant dense<1.0{{.*}}> : vector<4x2xf16>
// CHECK-DAG: %[[B:.+]], %{{.+}} = quant_gpu.load_fragments
// CHECK-DAG: quant_gpu.decode ui4 {{.*}} column 0 unit -24
// CHECK-DAG: quant_gpu.decode ui4 {{.*}} column 1 unit -20
// CHECK-DAG: quant_gpu.mma %[[ONES]], %[[B]],
// CHECK-COUNT-4: vector.fma
// CHECK-NOT: vector.fma
func.func @sum_scaling(%x: !rows8, %w: !with_zeros, %sums: vector<1x1x4xf32>) -> vector<1x1x4xf32> {
  %0 = quant_gpu.contract %x, %w, %sums record(#zeros) schedule(#sum) : !rows8, !with_zeros, vector<1x1x4xf32>
  return %0 : vector<1x1x4xf32>
}

// CHECK-LABEL: func @no_subnormals_in_bf16
// CHECK-COUNT-32: quant_gpu.decode ui4 {{.*}} unit 0 : vector<2xbf16>
func.func @no_subnormals_in_bf16(%x: !brain, %w: !with_zeros, %sums: vector<1x1x4xf32>) -> vector<1x1x4xf32> {
  %0 = quant_gpu.contract %x, %w, %sums record(#zeros) schedule(#sum) : !brain, !with_zeros, vector<1x1x4xf32>
  return %0 : vector<1x1x4xf32>
}

// Eight fragments meet two groups of rows, and no zero points are loaded.
// CHECK-LABEL: func @fragment_scaling
// CHECK-NOT: xi8>
// CHECK-DAG: quant_gpu.load_fragments %{{.+}}[0,
// CHECK-DAG: quant_gpu.load_fragments %{{.+}}[8,
// CHECK-DAG: %[[CENTERED:.+]] = arith.subf {{.*}} : vector<2xf16>
// CHECK-DAG: arith.mulf %[[CENTERED]],
// CHECK-COUNT-16: quant_gpu.mma
// CHECK-NOT: {{quant_gpu.mma|vector.fma}}
func.func @fragment_scaling(%x: !rows16, %w: !without_zeros, %sums: vector<1x2x4xf32>) -> vector<1x2x4xf32> {
  %0 = quant_gpu.contract %x, %w, %sums record(#constant) schedule(#fragment) : !rows16, !without_zeros, vector<1x2x4xf32>
  return %0 : vector<1x2x4xf32>
}

// CHECK-LABEL: func @warpgroups
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NOT: quant_gpu.load_fragments
// CHECK: %[[FIRST:.+]] = quant_gpu.warpgroup_mma %{{.+}}, %[[X]][
// CHECK: %[[SECOND:.+]] = quant_gpu.warpgroup_mma %{{.+}}, %[[X]][%{{.+}}], %[[FIRST]] :
// CHECK: %[[SUMS:.+]] = vector.insert %[[SECOND]],
// CHECK: return %[[SUMS]]
func.func @warpgroups(%x: !rows16, %w: !with_zeros, %sums: vector<1x2x4xf32>) -> vector<1x2x4xf32> {
  %0 = quant_gpu.contract %x, %w, %sums record(#zeros) schedule(#tile) : !rows16, !with_zeros, vector<1x2x4xf32>
  return %0 : vector<1x2x4xf32>
}

// Two records meet sixteen groups of rows in each half of K. Nothing is decoded.
// CHECK-LABEL: func @panels
// CHECK-NOT: quant_gpu.decode
// CHECK-COUNT-32: quant_gpu.scaled_mma {{.*}} scales f8E4M3FN {{.*}} half 0
// CHECK-COUNT-32: quant_gpu.scaled_mma {{.*}} scales f8E4M3FN {{.*}} half 1
// TENSOR-LABEL: func @panels
// TENSOR-NEXT: quant_gpu.contract
func.func @panels(%x: !quant_gpu.tile<1x1x2304xi32>, %sums: vector<2x16x4xf32>) -> vector<2x16x4xf32> {
  %0 = quant_gpu.contract %x, %x, %sums record(<code = f4E2M1FN, group = 16, scale = f8E4M3FN>) schedule(#panel)
      : <1x1x2304xi32>, <1x1x2304xi32>, vector<2x16x4xf32>
  return %0 : vector<2x16x4xf32>
}

// CHECK-LABEL: func @dense
// CHECK-NOT: {{quant_gpu.decode|arith.mulf}}
// CHECK-COUNT-16: quant_gpu.mma
func.func @dense(%x: !rows16, %w: !quant_gpu.tile<1x4x1024xi32>, %sums: vector<1x2x4xf32>) -> vector<1x2x4xf32> {
  %0 = quant_gpu.contract %x, %w, %sums record(<code = f16, group = 128>) schedule(#fragment)
      : !rows16, <1x4x1024xi32>, vector<1x2x4xf32>
  return %0 : vector<1x2x4xf32>
}
