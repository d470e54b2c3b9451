//===- Passes.td - GPU functions in a host's program -------*- tablegen -*-===//

#ifndef QUANT_OPT_PIPELINES_PASSES_TD
#define QUANT_OPT_PIPELINES_PASSES_TD

include "quant-opt/Target/TargetOptions.td"

def OffloadPass : Pass<"quant-offload", "::mlir::ModuleOp"> {
  let summary = "Compiles functions for a GPU, and has them call the runtime";
  let description = [{
    Expects functions on tensors. Each keeps its signature. Its kernels and
    launches become a constant, and its body upstream ops that pass that and the
    tensors to `libQuantOptRuntime.so`. The tensors stay in host memory: every
    call copies them to GPU 0, prepares the weights and copies the results back.
  }];
  let options = [
    ChipOption, MultiprocessorsOption,
    ListOption<"functions", "functions", "std::string",
               "Their names; by default, all that hold a `quant_ext` op">];
}

#endif // QUANT_OPT_PIPELINES_PASSES_TD
