//===- Cache.h - Compiled code on disk --------------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_CACHE_H
#define QUANT_OPT_RUNTIME_CACHE_H

#include "quant-opt/Runtime/Module.h"

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string_view>

namespace quant_opt::runtime {

/// The folder `kind` in $QUANT_OPT_CACHE_DIR, else in
/// $XDG_CACHE_HOME/quant-opt, else in ~/.cache/quant-opt. Empty if none of
/// those is set.
std::filesystem::path getCacheFolder(std::string_view kind);

/// The place of what this very build of the compiler makes for a key. Processes
/// may share it. A folder that cannot be written or trusted only costs time,
/// and one warning. Past a folder's limit, the least recently used entries go.
class CacheEntry {
public:
  CacheEntry(std::string_view kind,
             std::initializer_list<std::string_view> key);

  /// Nothing if the entry is missing or damaged, or another user could have
  /// written it.
  std::optional<std::string> read() const;
  void write(std::string_view bytes) const;

private:
  std::string getName() const;

  /// Empty if there is no cache.
  std::filesystem::path folder;
  std::string label;
};

/// Returns the module that is stored for `key`, or else calls `compile` and
/// stores its result.
Module loadOrCompile(std::initializer_list<std::string_view> key,
                     const std::function<Module()> &compile);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_CACHE_H
