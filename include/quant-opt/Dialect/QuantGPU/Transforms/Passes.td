//===- Passes.td - Passes on kernels -----------------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_PASSES_TD
#define QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_PASSES_TD

include "quant-opt/Target/TargetOptions.td"

class KernelPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect",
                           "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect",
                           "::quant_opt::kernel::QuantGPUDialect"];
}

def DistributePass : KernelPass<"quant-gpu-distribute"> {
  let summary = "Turns `contract` into each warp's loads, decoding and `mma`";
  let description = [{
    The schedule's family picks `mma` or `warpgroup_mma`. With fragment scaling
    the weights are finished before they are multiplied. With sum scaling the
    raw codes are multiplied, and each group's sum is then corrected by the zero
    point times the sum of the input, and scaled. Panels take `scaled_mma`,
    unless the chip has tensor memory: then they stay as they are.
  }];
  let options = [ChipOption];
}

def ExpandReducePass : KernelPass<"quant-gpu-expand-reduce"> {
  let summary = "Turns `reduce` into an exchange of sums, and its epilogue";
  let description = [{
    Where K is not divided, the epilogue runs on the sums in registers.
    Otherwise each fragment of the tile gets one of its warps as its owner, which
    receives the other parts in a mailbox and adds them in a fixed order.
  }];
}

def SpecializeWarpsPass : KernelPass<"quant-gpu-specialize-warps"> {
  let summary = "Gives each `stage` a warp of its own, behind a ring";
  let description = [{
    The new warp repeats the loops around its `stage`, and puts; the other warps
    get and release. The loops must count by one, and their bounds and the copy's
    offsets must be pure functions of their counters and of values from outside.
  }];
  let options = [ChipOption];
}

def UseTensorMemoryPass : KernelPass<"quant-gpu-use-tensor-memory"> {
  let summary = "Has one warp multiply panels into tensor memory";
  let description = [{
    Expects roles. The loop around a `contract` of panels runs in the first warp
    alone, and the tensor core releases each tile when it has read it. All four
    warps then load their sums.
  }];
}

def OverlapMmaPass : KernelPass<"quant-gpu-overlap-mma"> {
  let summary = "Decodes each batch while the one before it is multiplied";
  let description = [{
    In a loop whose sums go only from batch to batch, each `warpgroup_mma`
    becomes asynchronous and is followed by a wait for its predecessor. The
    release of the tile that it reads moves to after the first wait of the next
    iteration. Everything is awaited after the loop. The scaling of an 8-bit
    input's products likewise moves into the next iteration.
  }];
}

def PlaceDependencyWaitPass : KernelPass<"quant-gpu-place-dependency-wait"> {
  let summary = "Lets a kernel overlap its neighbours in the stream";
  let description = [{
    The kernel starts its successor at once, unless that could spread the
    successor's blocks unevenly. A general kernel in front of a matmul that takes
    half of each SM takes the other halves. Each role awaits the predecessor
    before it touches global memory, unless all it does is copy an invariant
    source. Consumers always wait, so a kernel never ends before its predecessor.
    On a chip without dependent launches nothing changes.
  }];
  let options = [ChipOption, MultiprocessorsOption];
}

def PrefetchPass : KernelPass<"quant-gpu-prefetch"> {
  let summary = "Fetches into L2 what a kernel may not read yet";
  let description = [{
    Expects dependency waits. Before its wait, a kernel fetches the small vectors
    among its operands, such as a bias.
  }];
  let options = [ChipOption];
}

def PlanSharedMemoryPass : KernelPass<"quant-gpu-plan-shared-memory"> {
  let summary = "Places rings, scratch, mailboxes and barriers in one buffer";
  let description = [{
    A mailbox that does not fit beside the rings goes over them. A launch with rings asks
    for its whole share of the SM even if less would do: otherwise more blocks
    than the schedule intends can land on one SM, while another stays idle.
  }];
  let options = [ChipOption];
}

def TracePass : Pass<"quant-gpu-trace", "::mlir::func::FuncOp"> {
  let summary = "Has each block record its SM and the times of its phases";
  let description = [{
    Expects roles and dependency waits. The records go to an allocation marked
    `quant_gpu.trace`, for which the runtime gives each launch its own memory.
    Nothing is added inside a loop over steps: the first step's tiles are
    awaited once more before it. A phase that a kernel lacks is not recorded.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::scf::SCFDialect"];
}

def CarryRemaindersPass : KernelPass<"quant-gpu-carry-remainders"> {
  let summary = "Counts around rings without dividing";
  let description = [{
    Where a loop divides its counter, plus an invariant, by a constant that is no
    power of two, it carries the quotient and the remainder along instead.
  }];
}

#endif // QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_PASSES_TD
