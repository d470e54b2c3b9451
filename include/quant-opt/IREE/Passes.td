//===- Passes.td - Our kernels in IREE's modules -----------*- tablegen -*-===//

#ifndef QUANT_OPT_IREE_PASSES_TD
#define QUANT_OPT_IREE_PASSES_TD

include "quant-opt/Target/TargetOptions.td"

def ToIREEPass : Pass<"quant-to-iree", "::mlir::ModuleOp"> {
  let summary = "Replaces `quant_ext` ops by external dispatches for IREE";
  let description = [{
    Compiles the `quant_ext` ops of a module, with the
    elementwise ops that follow them, and leaves the rest to IREE. A kernel
    becomes a `hal.executable.source` of PTX, and a launch a `flow.dispatch`.
    Weights that are constants or immutable globals are prepared in a
    `util.initializer`. IREE's ops are read and written in generic form, so this
    needs `--allow-unregistered-dialect`.
  }];
  let options = [ChipOption, MultiprocessorsOption];
}

#endif // QUANT_OPT_IREE_PASSES_TD
