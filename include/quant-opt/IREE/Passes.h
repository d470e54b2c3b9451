//===- Passes.h - Our kernels in IREE's modules -----------------*- C++ -*-===//

#ifndef QUANT_OPT_IREE_PASSES_H
#define QUANT_OPT_IREE_PASSES_H

#include "mlir/Pass/Pass.h"

namespace quant_opt::iree {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quant-opt/IREE/Passes.h.inc"

} // namespace quant_opt::iree

#endif // QUANT_OPT_IREE_PASSES_H
