//===- KernelCache.h - Each kernel assembled once ---------------*- C++ -*-===//

#ifndef QUANT_OPT_SERIALIZATION_KERNELCACHE_H
#define QUANT_OPT_SERIALIZATION_KERNELCACHE_H

#include "quant-opt/Serialization/Assemble.h"

#include <map>
#include <mutex>

namespace quant_opt {

/// Remembers machine code by the IR that it came from, whatever the function or
/// the context. Threads may share it.
class KernelCache {
public:
  /// With `usesDisk`, other processes and later ones share the code too.
  explicit KernelCache(bool usesDisk) : usesDisk(usesDisk) {}

  /// The name of `module`'s kernel in its machine code. It lacks the number
  /// that tells modules apart, which depends on their neighbours.
  static llvm::StringRef getSymbol(mlir::gpu::GPUModuleOp module);

  /// As `quant_opt::assemble`.
  llvm::FailureOr<Assembly> assemble(mlir::gpu::GPUModuleOp module,
                                     llvm::StringRef ptxas,
                                     llvm::StringRef chip);

private:
  struct Entry {
    std::mutex mutex;
    std::optional<Assembly> assembly;
  };

  bool usesDisk;
  std::mutex mutex;
  std::map<std::string, Entry> entries;
};

} // namespace quant_opt

#endif // QUANT_OPT_SERIALIZATION_KERNELCACHE_H
