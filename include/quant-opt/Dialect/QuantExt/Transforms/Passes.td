//===- Passes.td - Passes on tensors -----------------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PASSES_TD
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PASSES_TD

include "quant-opt/Target/TargetOptions.td"

def PrepareResultsPass : Pass<"quant-prepare-results", "::mlir::func::FuncOp"> {
  let summary = "Makes sure that a caller can allocate a function's results";
  let description = [{
    Expects buffers. All dynamic sizes of a compiled function are one number,
    the row count, so this fails unless each dynamic size of a result is
    provably that of an argument. A buffer that is returned twice is copied.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect"];
}

def ProtectArgumentsPass
    : Pass<"quant-protect-arguments", "::mlir::func::FuncOp"> {
  let summary = "Keeps bufferization from writing into the caller's tensors";
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect"];
}

def LayOutPass : Pass<"quant-lay-out", "::mlir::func::FuncOp"> {
  let summary = "Joins `dequantize` and `matmul` over repacked weights";
  let description = [{
    A `matmul` whose weight comes from `dequantize` becomes a `repack` and a
    `fused_matmul`, whose epilogue takes the bias and all scales that commute
    with the sum. Rows with a group index are sorted, and the input is permuted
    to match; it is padded with zeros where K is no multiple of 64. An FP4 input
    is widened exactly. A matmul that stays gets a remark.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def HoistInitializerPass : Pass<"quant-hoist-initializer", "::mlir::ModuleOp"> {
  let summary = "Moves the repacking of weights out of each call";
  let description = [{
    A statically shaped argument that only ops on stored weights read is a weight.
    Each `sort_groups` and `repack` of weights or constants moves to a new
    function, and a result that is still needed becomes a trailing argument
    marked `quant_ext.prepared`. The other arguments
    of both functions remember where they stood, in `quant_ext.position`.
    Functions that the module itself calls stay as they are.
  }];
}

def SchedulePass : Pass<"quant-schedule", "::mlir::func::FuncOp"> {
  let summary = "Gives every `fused_matmul` a complete schedule";
  let description = [{
    A schedule that is already there is checked against the target, and gets its
    ring depths. Otherwise a cost model chooses. With a dynamic row count that
    gives a chain of `scf.if`, with one matmul for each range of rows.
  }];
  let options = [ChipOption, MultiprocessorsOption];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}

def TilePass : Pass<"quant-tile", "::mlir::func::FuncOp"> {
  let summary = "Cuts each scheduled `fused_matmul` into its blocks' tiles";
  let description = [{
    Leaves an `scf.forall` that is mapped to blocks, around a `fused_matmul` of
    slices. This level still decomposes, and runs on the CPU.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::gpu::GPUDialect", "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_PASSES_TD
