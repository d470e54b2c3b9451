//===- TargetOptions.td - Pass options ---------------------*- tablegen -*-===//

#ifndef QUANT_OPT_TARGET_TARGETOPTIONS_TD
#define QUANT_OPT_TARGET_TARGETOPTIONS_TD

include "mlir/Pass/PassBase.td"

def ChipOption : Option<"chip", "chip", "std::string", [{"sm_90a"}],
                        "The chip to generate code for">;
def MultiprocessorsOption
    : Option<"multiprocessors", "multiprocessors", "unsigned", "0",
             "The card's SM count, if not the chip's usual one">;

#endif // QUANT_OPT_TARGET_TARGETOPTIONS_TD
