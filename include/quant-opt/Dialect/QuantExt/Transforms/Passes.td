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
    A temporary that is copied to a `bufferize.result` argument at the end
    becomes that argument.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect"];
}

def BufferizePass : Pass<"quant-one-shot-bufferize", "::mlir::ModuleOp"> {
  let summary = "Runs upstream's bufferization around the kernels";
  let description = [{
    Functions take contiguous buffers, and never write to them. The inside of a
    `fused_generic` stays on tensors.
  }];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect",
                           "::mlir::memref::MemRefDialect"];
}

class TensorPass<string name, string op = "::mlir::func::FuncOp"> : Pass<name, op> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect",
                           "::quant_opt::ext::QuantExtDialect"];
}

def GuardNativePass : TensorPass<"quant-guard-native", "::mlir::ModuleOp"> {
  let summary = "Gives a function with native FP4 matmuls a check and a fallback";
  let description = [{
    The fallback is a copy whose matmuls are `portable`. The check takes no
    arguments, runs each kind of matmul both ways on generated operands, and
    returns 1 for each result that agrees. The runtime calls it when it loads
    the function.
  }];
  let options = [ChipOption];
}

def LayOutPass : TensorPass<"quant-lay-out"> {
  let summary = "Turns matmuls into kernels over repacked weights";
  let description = [{
    A `matmul` becomes a `repack` and a `fused_matmul`, whose epilogue takes the
    bias and all scales that commute with the sum. Rows with a group index are
    sorted, and the input is permuted to match; it is padded with zeros where K is
    no multiple of 64. With an FP4 input, both operands become panels if the chip
    can multiply those, and otherwise the input is widened exactly.

    A weight whose groups are no multiples of 16 along K is repacked as a plain
    one, with a remark.
    A plain weight with K up to 64 stays, for an epilogue to take. Any other
    matmul that stays gets a remark. A `rotate_givens` of 16-bit floats becomes a
    diagonal matmul.
  }];
  let options = [ChipOption];
}

def GeneralizePass : TensorPass<"quant-generalize"> {
  let summary = "Writes `softmax`, `splat` and `generate` as structured linalg ops";
}

def FuseEpiloguesPass : TensorPass<"quant-fuse-epilogues"> {
  let summary = "Moves elementwise ops into the matmul that they follow";
  let description = [{
    Expects `linalg.generic`s. One that is all that reads a matmul's result
    becomes its epilogue, and its other operands become extras. If it reads two
    matmuls of one input, or two slices of one, their columns are paired. What is
    declined gets a remark.
  }];
}

def FuseGenericsPass : TensorPass<"quant-fuse-generics"> {
  let summary = "Puts every linalg op into a `fused_generic`";
  let description = [{
    A kernel takes the producers that only it reads. Reductions, and results that
    are gathered many times, join only if rows stay apart and fit in shared memory.
    A producer that is also read later becomes one more result.
  }];
  let options = [ChipOption];
}

def NarrowInputsPass : TensorPass<"quant-narrow-inputs", "::mlir::ModuleOp"> {
  let summary = "Has matmuls multiply the 8-bit codes of their inputs";
  let description = [{
    Where a `fused_matmul` reads a `dequantize` of FP8 or symmetric INT8, it takes
    the codes instead, if the chip's warpgroups can multiply them. Few rows gain nothing from this, and lose their prologue,
    so a function of any row count gets a twin that stays as it was.
  }];
  let options = [ChipOption];
}

def JoinTwinsPass : Pass<"quant-join-twins", "::mlir::ModuleOp"> {
  let summary = "Branches on the row count between a function and its twin";
  let description = [{
    Expects buffers, and results that are arguments. The twin is gone afterwards.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def ShareLaunchesPass : TensorPass<"quant-share-launches"> {
  let summary = "Marks matmuls of one source to run as one kernel";
  let description = [{
    They become neighbours, with the same `quant_ext.launch`. Each keeps its own
    format, rotation, permutation and epilogue, and gets its own part of the card.
  }];
}

def HoistInitializerPass : Pass<"quant-hoist-initializer", "::mlir::ModuleOp"> {
  let summary = "Moves the repacking of weights out of each call";
  let description = [{
    Each op that repacks moves to a new function, with all that it needs, if that
    starts from weight arguments and constants alone,
    and a result that is still needed becomes a trailing argument
    marked `quant_ext.prepared`. The other arguments
    of both functions remember where they stood, in `quant_ext.position`.
    Functions that the module itself calls stay as they are.
  }];
}

def OutlineStepsPass : Pass<"quant-outline-steps", "::mlir::ModuleOp"> {
  let summary = "Turns a long function into calls, so that equal layers are lowered once";
  let description = [{
    Cuts a function after each launch of matmuls, or after each op if it has
    none, wherever no op would have joined or overwritten one across the cut.
    Each distinct stretch becomes a private function, a *step*, that takes buffers
    and computes on tensors. The function is left with calls on buffers. Its
    results become trailing arguments, and each temporary between two steps is
    used again once it has been read.
  }];
  let options = [
    Option<"minSteps", "min-steps", "unsigned", "8",
           "Leave a function with fewer steps whole; without matmuls, with fewer than four times as many">,
    Option<"onlyInitializers", "only-initializers", "bool", "false",
           "Leave all other functions whole">];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::memref::MemRefDialect"];
}

def SchedulePass : Pass<"quant-schedule", "::mlir::func::FuncOp"> {
  let summary = "Gives every `fused_matmul` a complete schedule";
  let description = [{
    A schedule that is already there is checked against the target, and gets its
    ring depths. Otherwise a cost model chooses. With a dynamic row count that
    gives a chain of `scf.if`, with one matmul for each range of rows. Matmuls
    that share a launch get schedules of one shape, and a `fused_generic` that only
    they read becomes their prologue at few rows. So one that quantizes a
    result in blocks joins the epilogue.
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
