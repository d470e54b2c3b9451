// RUN: quant-opt %s --mlir-print-local-scope | quant-opt --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --emit-bytecode | quant-opt --mlir-print-local-scope | FileCheck %s
// RUN: quant-opt %s --mlir-print-op-generic | quant-opt --mlir-print-local-scope | FileCheck %s

#record = #quant_ext.record<code = ui4, group = 128, scale = f16, zeros = ui4>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 2, warps_n = 4, scaling = sum>
!input = !quant_gpu.tile<8x128xf16, swizzled>
!records = !quant_gpu.tile<1x8x268xi32>

// CHECK-LABEL: func @block
// CHECK-SAME: %[[I:[^:]+]]: i32, %[[SUMS:.+]]: vector<2x1x4xf32>
func.func @block(%x: memref<?x256xf16>, %w: memref<2x8x268xi32>, %i: i32, %sums: vector<2x1x4xf32>) {
  // CHECK: %[[X:.+]] = quant_gpu.stage %{{.+}} zero_fill stages 4 : memref<?x256xf16> -> <8x128xf16, swizzled>
  %0 = quant_gpu.stage %x[%i, %i] zero_fill stages 4 : memref<?x256xf16> -> !input
  // CHECK: %[[W:.+]] = quant_gpu.stage %{{.+}} invariant read_once stages 2 : memref<2x8x268xi32> -> <1x8x268xi32>
  %1 = quant_gpu.stage %w[%i, %i, %i] invariant read_once stages 2 : memref<2x8x268xi32> -> !records
  // CHECK: %[[NEXT:.+]] = quant_gpu.contract %[[X]], %[[W]], %[[SUMS]] record(<code = ui4, {{.+}}>) schedule(<family = stream, {{.+}}>)
  %2 = quant_gpu.contract %0, %1, %sums record(#record) schedule(#schedule) : !input, !records, vector<2x1x4xf32>
  // CHECK: quant_gpu.reduce %[[NEXT]] schedule(<{{.+}}>) : vector<2x1x4xf32> {
  // CHECK-NEXT: ^bb0(%{{.+}}: i32, %{{.+}}: i32, %{{.+}}: vector<2xf32>):
  quant_gpu.reduce %2 schedule(#schedule) : vector<2x1x4xf32> {
  ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
  }
  // CHECK: quant_gpu.tensor_map %{{.+}} : memref<?x256xf16> for !quant_gpu.tile<1x128xf16> -> !llvm.ptr
  %3 = quant_gpu.tensor_map %x : memref<?x256xf16> for !quant_gpu.tile<1x128xf16> -> !llvm.ptr
  return
}

// CHECK-LABEL: func @warp
func.func @warp(%x: !input, %w: !records, %a: vector<4x2xf16>, %sums: vector<4xf32>) {
  // CHECK: %[[WARP:.+]] = quant_gpu.warp_id
  %warp = quant_gpu.warp_id
  // CHECK: %[[I:.+]] = quant_gpu.pin %[[WARP]]
  %i = quant_gpu.pin %warp
  // CHECK: quant_gpu.load_record %{{.+}}[%[[WARP]], %[[WARP]]] byte %[[I]] : <1x8x268xi32> -> vector<4xi32>
  %words = quant_gpu.load_record %w[%warp, %warp] byte %i : !records -> vector<4xi32>
  // CHECK: %{{.+}}, %[[B:.+]] = quant_gpu.load_fragments %{{.+}}[0, %[[I]]] : <8x128xf16, swizzled> -> vector<2x2xf16>
  %b0, %b1 = quant_gpu.load_fragments %x[0, %i] : !input -> vector<2x2xf16>
  // CHECK: quant_gpu.decode ui4 in %[[I]] shift 4 column 1 unit -20 : vector<2xf16>
  %pair = quant_gpu.decode ui4 in %i shift 4 column 1 unit -20 : vector<2xf16>
  // CHECK: quant_gpu.mma %{{.+}}, %[[B]], %{{.+}} : vector<4x2xf16>, vector<2x2xf16>, vector<4xf32>
  %next = quant_gpu.mma %a, %b1, %sums : vector<4x2xf16>, vector<2x2xf16>, vector<4xf32>
  return
}

// CHECK-LABEL: func @warpgroup
func.func @warpgroup(%a: vector<4x4x2xf16>, %x: !input, %k: i32, %sums: vector<1x4xf32>) {
  // CHECK: %[[FIRST:.+]] = quant_gpu.warpgroup_mma %
  %0 = quant_gpu.warpgroup_mma %a, %x[%k], %sums : vector<4x4x2xf16>, !input, vector<1x4xf32>
  // CHECK: %[[SECOND:.+]] = quant_gpu.warpgroup_mma async %{{.+}}], %[[FIRST]] : vector<4x4x2xf16>, <8x128xf16, swizzled>, vector<1x4xf32>
  %1 = quant_gpu.warpgroup_mma async %a, %x[%k], %0 : vector<4x4x2xf16>, !input, vector<1x4xf32>
  // CHECK: quant_gpu.mma_wait 1{{$}}
  quant_gpu.mma_wait 1
  // CHECK: = quant_gpu.mma_wait 0, %[[SECOND]] : vector<1x4xf32>
  %2 = quant_gpu.mma_wait 0, %1 : vector<1x4xf32>
  return
}

// CHECK-LABEL: func @roles
// CHECK-SAME: %[[I:[^:]+]]: i32, %[[IF:.+]]: i1
func.func @roles(%x: memref<?x256xf16>, %i: i32, %if: i1) {
  // CHECK: quant_gpu.start_successor
  quant_gpu.start_successor
  // CHECK: quant_gpu.ring.create warps 4 : <2 of <1x8x268xi32>>
  %unplaced = quant_gpu.ring.create warps 4 : <2 of !records>
  // CHECK: %[[RING:.+]] = quant_gpu.ring.create warps 8 at 1024 barriers 64 : <4 of <8x128xf16, swizzled>>
  %ring = quant_gpu.ring.create warps 8 at 1024 barriers 64 : <4 of !input>
  // CHECK: quant_gpu.specialize warps 8 registers [232, 40] {
  quant_gpu.specialize warps 8 registers [232, 40] {
    // CHECK-NEXT: quant_gpu.ring.get %[[RING]][%[[I]]] :
    %tile = quant_gpu.ring.get %ring[%i] : <4 of !input>
    // CHECK-NEXT: quant_gpu.ring.release %[[RING]][%[[I]]] if %[[IF]] :
    quant_gpu.ring.release %ring[%i] if %if : <4 of !input>
  // CHECK-NEXT: } producers {
  } producers {
    // CHECK-NEXT: quant_gpu.await_predecessor
    quant_gpu.await_predecessor
  // CHECK-NEXT: }, {
  }, {
    // CHECK-NEXT: quant_gpu.ring.put %[[RING]][%[[I]]], %{{.+}}[%[[I]], %[[I]]] zero_fill :
    quant_gpu.ring.put %ring[%i], %x[%i, %i] zero_fill : <4 of !input>, memref<?x256xf16>
  }
  return
}

// CHECK-LABEL: func @mailbox
// CHECK-SAME: (%[[SLOT:.+]]: i32, %[[RANK:.+]]: i32, %[[SUMS:.+]]: vector<4xf32>)
func.func @mailbox(%slot: i32, %rank: i32, %sums: vector<4xf32>) {
  // CHECK: %[[BOX:.+]] = quant_gpu.mailbox.create warps 8 cluster 2 at 0 barriers 64 over_rings : <512>
  %box = quant_gpu.mailbox.create warps 8 cluster 2 at 0 barriers 64 over_rings : <512>
  // CHECK: quant_gpu.mailbox.open %[[BOX]] : <512>
  quant_gpu.mailbox.open %box : <512>
  // CHECK: quant_gpu.mailbox.send %[[BOX]][%[[SLOT]]] rank %[[RANK]], %[[SUMS]] : <512>, vector<4xf32>
  quant_gpu.mailbox.send %box[%slot] rank %rank, %sums : <512>, vector<4xf32>
  // CHECK: quant_gpu.mailbox.wait %[[BOX]], %[[SLOT]] : <512>
  quant_gpu.mailbox.wait %box, %slot : <512>
  // CHECK: quant_gpu.mailbox.read %[[BOX]][%[[SLOT]]] : <512> -> vector<4xf32>
  %read = quant_gpu.mailbox.read %box[%slot] : <512> -> vector<4xf32>
  return
}

// CHECK-LABEL: func @scratch
// CHECK-SAME: (%[[I:.+]]: i32)
func.func @scratch(%i: i32) {
  // CHECK: %[[BYTES:.+]] = quant_gpu.scratch at 1024 : memref<4096xi8, #gpu.address_space<workgroup>>
  %bytes = quant_gpu.scratch at 1024 : memref<4096xi8, #gpu.address_space<workgroup>>
  // CHECK: quant_gpu.barrier 1 warps 4
  quant_gpu.barrier 1 warps 4
  // CHECK: quant_gpu.view_tile %[[BYTES]][%[[I]]] : {{.*}} -> <8x128xf16, swizzled>
  %tile = quant_gpu.view_tile %bytes[%i] : memref<4096xi8, #gpu.address_space<workgroup>> -> !input
  return
}

// CHECK-LABEL: func @block_scaled
// CHECK-SAME: (%[[I:[^:]+]]: i32
func.func @block_scaled(%i: i32, %a: vector<4xi32>, %b: vector<2xi32>, %sums: vector<4xf32>,
                        %ring: !quant_gpu.ring<2 of <1x1x2176xi32>>) {
  // CHECK: quant_gpu.scaled_mma {{.*}} scales f8E8M0FNU %[[I]], %[[I]] half 1 :
  %next = quant_gpu.scaled_mma %a, %b, %sums scales f8E8M0FNU %i, %i half 1 : vector<4xi32>, vector<2xi32>, vector<4xf32>
  // CHECK: %[[MEMORY:.+]] = quant_gpu.tensor_memory.create barriers 64 : !quant_gpu.tensor_memory
  %memory = quant_gpu.tensor_memory.create barriers 64 : !quant_gpu.tensor_memory
  %panel = quant_gpu.ring.get %ring[%i] : <2 of <1x1x2176xi32>>
  // CHECK: quant_gpu.tensor_memory.mma %[[MEMORY]], {{.*}}, %[[I]] record(<code = f4E2M1FN, group = 32, scale = f8E8M0FNU>)
  quant_gpu.tensor_memory.mma %memory, %panel, %panel, %i record(<code = f4E2M1FN, group = 32, scale = f8E8M0FNU>)
      : <1x1x2176xi32>
  // CHECK: quant_gpu.ring.release %{{.+}}[%[[I]]] after_mma :
  quant_gpu.ring.release %ring[%i] after_mma : <2 of <1x1x2176xi32>>
  // CHECK: quant_gpu.tensor_memory.load %[[MEMORY]] : vector<2x16x4xf32>
  %all = quant_gpu.tensor_memory.load %memory : vector<2x16x4xf32>
  return
}

// CHECK-LABEL: func @narrow
func.func @narrow(%x: !quant_gpu.tile<8x128xi8, swizzled>, %w: !quant_gpu.tile<1x4x268xi32>,
                  %scales: !quant_gpu.tile<1x8xf32>, %sums: vector<1x1x4xf32>, %words: vector<8xi32>,
                  %products: vector<1x4xi32>, %k: i32) {
  // CHECK: quant_gpu.contract {{.+}} scales(%{{.+}} : !quant_gpu.tile<1x8xf32>)
  %0 = quant_gpu.contract %x, %w, %sums scales(%scales : !quant_gpu.tile<1x8xf32>)
      record(<code = ui4, group = 128, scale = f16, zeros = ui4>)
      schedule(<family = tile, rows = 8, records = 1, warps_n = 4, scaling = sum>)
      : <8x128xi8, swizzled>, <1x4x268xi32>, vector<1x1x4xf32>
  // CHECK: quant_gpu.narrow_mma {{.+}} sums(%{{.+}} : vector<1x4xi32>)
  %1 = quant_gpu.narrow_mma %words, %x[%k] sums(%products : vector<1x4xi32>)
      : <8x128xi8, swizzled> -> vector<1x4xi32>
  return
}
