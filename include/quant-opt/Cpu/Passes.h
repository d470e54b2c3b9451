//===- Passes.h - Tiles, vectors and threads for the CPU --------*- C++ -*-===//

#ifndef QUANT_OPT_CPU_PASSES_H
#define QUANT_OPT_CPU_PASSES_H

#include "mlir/Pass/Pass.h"

namespace quant_opt::cpu {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/Cpu/Passes.h.inc"

} // namespace quant_opt::cpu

#endif // QUANT_OPT_CPU_PASSES_H
