//===- Passes.td - Lowerings between dialects --------------*- tablegen -*-===//

#ifndef QUANT_OPT_CONVERSION_PASSES_TD
#define QUANT_OPT_CONVERSION_PASSES_TD

include "quant-opt/Target/TargetOptions.td"

def RaisePass : Pass<"quant-raise"> {
  let summary = "Finds quantized matmuls in upstream ops";
  let description = [{
    A contraction with a factor of the form `(code - zero) * scale` or
    `code * scale + offset` becomes `dequantize` and `matmul`, and MXFP4's
    quantization becomes `quantize`. Factors are followed through elementwise
    ops, reshapes and `quant.dcast`. Signatures do not change. What reads codes
    but does not match stays as it is, with a remark.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect",
                           "::quant_opt::ext::QuantExtDialect"];
}

def PackSubBytesPass : Pass<"quant-pack-sub-bytes", "::mlir::func::FuncOp"> {
  let summary = "Passes tensors of sub-byte or quantized elements as bytes";
  let description = [{
    Arguments, results and constants of 2 to 7 bits become tensors of `i8`, with
    the first element in the lowest bits. Those of a `!quant.uniform` become its
    storage. Expects that no function calls another.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect",
                           "::quant_opt::ext::QuantExtDialect"];
}

def WidenSubBytesPass : Pass<"quant-widen-sub-bytes", "::mlir::func::FuncOp"> {
  let summary = "Gives each element of a sub-byte temporary a byte";
  let description = [{
    Threads cannot write parts of a byte. Expects `linalg.generic` and views, and
    leaves a function alone if anything else touches such a tensor.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def FlattenBatchesPass : Pass<"quant-flatten-batches", "::mlir::func::FuncOp"> {
  let summary = "Passes a dynamic batch of rows as one matrix";
  let description = [{
    A compiled function has one dynamic size. If it treats all rows of a
    `tensor<?x?xK>` or `tensor<4x?xK>` alike, then it takes and returns
    `tensor<?xK>` instead. Expects that no function calls another.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def DecomposePass : Pass<"quant-decompose"> {
  let summary = "Replaces `quant_ext` ops by their definitions in linalg";
  let description = [{
    This is what each op means, and how it runs on the CPU. On the GPU it sends
    what has no kernel of its own, `repack` included, down the general path.
  }];
  let options = [
    Option<"keepFused", "keep-fused", "bool", "false", "Leave the fused ops as they are">,
    Option<"keepWeights", "keep-weights", "bool", "false",
           "Leave `matmul`, what widens its 8-bit input, and the ops that repack">];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}

def DecodeOncePass : Pass<"quant-decode-once", "::mlir::func::FuncOp"> {
  let summary = "Decodes a matmul's weight into a temporary, on every call";
  let description = [{
    A `fused_matmul` marked `quant_ext.decode_once` then takes dense records, which
    a `linalg.generic` makes from its own. Each weight is decoded once, in place of
    once for each tile of rows, at the price of writing and reading it in 16 bits.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ExpandNarrowFloatsPass : Pass<"quant-expand-narrow-floats", "::mlir::func::FuncOp"> {
  let summary = "Writes scalar conversions of FP4 and FP8 as arithmetic";
  let description = [{
    LLVM has no such types, and upstream's expansion leaves out f8E4M3FN.
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

class LaunchPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect",
    "::quant_opt::kernel::QuantGPUDialect"];
}

def MapTilesToBlocksPass : LaunchPass<"quant-map-tiles-to-blocks"> {
  let summary = "Turns the `scf.forall` of a tiled matmul into a `gpu.launch`";
  let description = [{
    Expects buffers. Each block, or each cluster, loops over its tiles in the
    order that the schedule's band gives. An input that is not contiguous is
    copied first.
  }];
}

def ConvertMatmulToQuantGPUPass : LaunchPass<"quant-matmul-to-quant-gpu"> {
  let summary = "Writes a tile's `fused_matmul` as a loop over K";
  let description = [{
    Each step is two `stage`s and a `contract`. A `reduce` follows, which holds
    the epilogue and a masked store. With a prologue, the op in front moves into the
    launch and fills shared memory, in place of the input's `stage`. With the
    schedule's `epilogue`, the op behind moves in too, and runs on each stored tile.
  }];
}

def ConvertGenericToLaunchPass : LaunchPass<"quant-generic-to-launch"> {
  let summary = "Gives each `fused_generic` and each copy a kernel";
  let description = [{
    The general path. Without segments, a thread computes tiles of the result from
    the inputs. With them, a team of threads takes each segment: it shares totals
    through shuffles, and stages through shared memory. Neighbouring elements are
    loaded and stored together, and nothing is loaded twice.
  }];
}

def MergeLaunchesPass : LaunchPass<"quant-merge-launches"> {
  let summary = "Joins neighbouring launches of one `quant_ext.launch`";
  let description = [{
    Their blocks, clusters and shared memory must be of one size. The grids are
    laid end to end, and each block branches to its own body.
  }];
}

def ConvertQuantGPUToNVVMPass : Pass<"quant-gpu-to-nvvm", "::mlir::func::FuncOp"> {
  let summary = "Lowers each kernel op to the instructions that do it";
  let description = [{
    Expects roles, and planned shared memory. Only `tensor_map` is left, in
    front of its launch.
  }];
  let options = [ChipOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def OutlineKernelsPass : Pass<"quant-outline-kernels", "::mlir::ModuleOp"> {
  let summary = "Moves each launch's body into a `gpu.module` of its own";
  let description = [{
    Views and index arithmetic move into the kernel, so it takes only whole
    buffers and tensor maps. Equal kernels are shared.
  }];
  let options = [ChipOption];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

def ConvertKernelToLLVMPass
    : Pass<"quant-kernel-to-llvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lowers the upstream ops of a kernel, without libdevice";
  let description = [{
    Math functions become arithmetic, so a kernel needs no CUDA toolkit. One
    that cannot is an error at its location.
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"];
}

#endif // QUANT_OPT_CONVERSION_PASSES_TD
