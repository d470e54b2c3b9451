//===- Npy.h - NumPy's array files ------------------------------*- C++ -*-===//

#ifndef QUANT_OPT_TOOLS_QUANT_RUN_NPY_H
#define QUANT_OPT_TOOLS_QUANT_RUN_NPY_H

#include "quant-opt/Run/HostTensor.h"

#include "llvm/ADT/StringRef.h"

namespace quant_opt::run {

/// Reads an array of `element`s, in any byte order and either memory order.
/// Integers may be signed or not. NumPy has no bf16, so float32 stands for it,
/// and so do the raw pairs of bytes that `ml_dtypes` saves.
HostTensor readNpy(const std::string &path, runtime::ElementType element);

/// The same for `data`, the contents of `path`.
HostTensor parseNpy(const std::string &path, llvm::StringRef data,
                    runtime::ElementType element);

/// Writes bf16 as float32.
void writeNpy(const std::string &path, const HostTensor &tensor);

} // namespace quant_opt::run

#endif // QUANT_OPT_TOOLS_QUANT_RUN_NPY_H
