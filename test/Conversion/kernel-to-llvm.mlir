// RUN: quant-opt %s --quant-kernel-to-llvm --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=__nv_ --implicit-check-not=" math."

// CHECK-LABEL: gpu.module @arithmetic
// CHECK: llvm.func @kernel({{.*}}nvvm.kernel
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK: llvm.intr.fma
// CHECK: llvm.intr.sqrt
// CHECK: llvm.store
gpu.module @arithmetic {
  gpu.func @kernel(%x: memref<?xf16>) kernel {
    %i = gpu.thread_id x
    %value = memref.load %x[%i] : memref<?xf16>
    %exp = math.exp %value : f16
    %root = math.sqrt %exp : f16
    memref.store %root, %x[%i] : memref<?xf16>
    gpu.return
  }
}

// -----

// Only the aligned pointer is a tensor map.
// CHECK-LABEL: gpu.module @parameters
// CHECK: llvm.mlir.global external @{{.*}} {addr_space = 3 : i32, alignment = 1024 : i64}
// CHECK: llvm.func @kernel(%{{[a-z0-9_]+}}: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}, %{{[a-z0-9_]+}}: !llvm.ptr)
gpu.module @parameters {
  gpu.func @kernel(%map: !llvm.ptr {llvm.align = 64 : i64}, %other: !llvm.ptr) kernel {
    %shared = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    gpu.return
  }
}

// -----

gpu.module @no_lowering {
  gpu.func @kernel(%value: f128, %y: memref<f128>) kernel {
    // expected-error @+1 {{'math.erf' op has no GPU lowering for 'f128'}}
    %0 = math.erf %value : f128
    memref.store %0, %y[] : memref<f128>
    gpu.return
  }
}

// -----

// ptxas would store the float's value as a byte, and not its low bits.
// CHECK-LABEL: gpu.module @narrow_store
// CHECK: %[[KEPT:.+]] = llvm.inline_asm "and.b32
// CHECK: %[[BYTE:.+]] = llvm.trunc %[[KEPT]]
// CHECK: llvm.store %[[BYTE]]
gpu.module @narrow_store {
  gpu.func @kernel(%value: f32, %y: memref<i8>) kernel {
    %bits = arith.bitcast %value : f32 to i32
    %low = arith.trunci %bits : i32 to i8
    memref.store %low, %y[] : memref<i8>
    gpu.return
  }
}
