//===- Passes.td - Tiles, vectors and threads for the CPU --*- tablegen -*-===//

#ifndef QUANT_OPT_CPU_PASSES_TD
#define QUANT_OPT_CPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"quant-cpu-fuse", "::mlir::func::FuncOp"> {
  let summary = "Moves elementwise ops into the ops that read them";
  let description = [{
    Expects `linalg.generic` on tensors. What computes a matmul's weight moves
    into the matmul, so that the whole weight never exists. Another op moves only
    into its single user, where that is elementwise too.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect"];
}

def TileMatmulsPass : Pass<"quant-cpu-tile-matmuls", "::mlir::ModuleOp"> {
  let summary = "Turns matmuls into tasks that pack panels and multiply them";
  let description = [{
    Expects `linalg.generic` on buffers, and takes those that add up products in
    f32 or f64 over a static length. Each iteration of the `scf.forall` that
    replaces one computes a tile of results. It evaluates a panel of each factor
    onto the stack, and calls a function that keeps six rows of sums in vectors.
    Each sum keeps the order of its terms.
  }];
  let options = [
    Option<"rowBytes", "row-bytes", "int64_t", "64",
           "The size of a row of sums, six of which must fit in registers">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def TileGenericsPass : Pass<"quant-cpu-tile-generics", "::mlir::func::FuncOp"> {
  let summary = "Orders the loops of other ops, and cuts large ones into tasks";
  let description = [{
    Expects `linalg.generic` on buffers. The parallel loop along which most
    operands are contiguous becomes the innermost. The results' outermost axis is
    tiled with `scf.forall`, unless the op is small. No sum changes its order.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"];
}

def GuardFaultsPass : Pass<"quant-cpu-guard-faults", "::mlir::ModuleOp"> {
  let summary = "Checks what bad data could make fault";
  let description = [{
    Expects loops on buffers. Refuses recursion, and puts a `cf.assert` before each
    integer division, and before each load whose index follows from another load.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

def VectorizePass : Pass<"quant-cpu-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Runs 16 iterations of each innermost `scf.parallel` at once";
  let description = [{
    Follows indices through division and remainder, which upstream's vectorizers
    turn into gathers. Lanes that share a word of codes or a scale thus share one
    load. A scalar loop takes the iterations that are left over, or all of them if
    the body has a region or stores to scattered places.
  }];
  let dependentDialects = ["::mlir::vector::VectorDialect"];
}

def OutlineTasksPass : Pass<"quant-cpu-outline-tasks", "::mlir::ModuleOp"> {
  let summary = "Hands each `scf.forall` to several threads";
  let description = [{
    Expects loops of one dimension on buffers, none inside another. The body
    becomes a function of a structure, which holds what it reads from outside, and
    of the iteration's number. The loop becomes a call to `quant_opt.run_tasks`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect"];
}

def MoveHalvesAsBitsPass : Pass<"quant-cpu-move-halves-as-bits"> {
  let summary = "Loads, shuffles and stores 16-bit floats as integers";
  let description = [{
    Expects the LLVM dialect. LLVM ends the process over some ways of building a
    vector of bf16 on x86.
  }];
}

#endif // QUANT_OPT_CPU_PASSES_TD
