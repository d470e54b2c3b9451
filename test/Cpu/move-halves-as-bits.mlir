// RUN: quant-opt %s --quant-cpu-move-halves-as-bits | FileCheck %s

// CHECK-LABEL: func @gather
// CHECK:         %[[BITS:.*]] = llvm.intr.masked.gather {{.*}} -> vector<16xi16>
// CHECK:         %[[VALUES:.*]] = llvm.bitcast %[[BITS]] : vector<16xi16> to vector<16xbf16>
// CHECK:         llvm.fadd %[[VALUES]], %[[VALUES]]
// CHECK:         llvm.store {{.*}} : vector<16xi16>
llvm.func @gather(%from: vector<16x!llvm.ptr>, %mask: vector<16xi1>, %to: !llvm.ptr) {
  %values = llvm.intr.masked.gather %from, %mask {alignment = 2 : i32}
      : (vector<16x!llvm.ptr>, vector<16xi1>) -> vector<16xbf16>
  %twice = llvm.fadd %values, %values : vector<16xbf16>
  llvm.store %twice, %to : vector<16xbf16>, !llvm.ptr
  llvm.return
}

// CHECK-LABEL: func @wider
// CHECK-NOT:     llvm.bitcast
llvm.func @wider(%from: !llvm.ptr) -> f32 {
  %value = llvm.load %from : !llvm.ptr -> f32
  llvm.return %value : f32
}
