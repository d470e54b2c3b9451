//===- Passes.h - GPU functions in a host's program -------------*- C++ -*-===//

#ifndef QUANT_OPT_PIPELINES_PASSES_H
#define QUANT_OPT_PIPELINES_PASSES_H

#include "mlir/Pass/Pass.h"

namespace quant_opt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/Pipelines/Passes.h.inc"

} // namespace quant_opt

#endif // QUANT_OPT_PIPELINES_PASSES_H
