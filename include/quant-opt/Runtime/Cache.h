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

/// Empty unless `path` is a file that only this user can have written.
std::string readPrivateFile(const std::filesystem::path &path);

/// Readers see the old contents or the new, never a part. Returns false if the
/// file could not be written.
bool writePrivateFile(const std::filesystem::path &path,
                      std::string_view bytes);

/// The place of what this very build of the compiler makes for a key. Processes
/// may share it, and a folder that cannot be written only costs time.
class CacheEntry {
public:
  CacheEntry(std::string_view kind,
             std::initializer_list<std::string_view> key);

  /// Nothing if the entry is missing or damaged, or another user could have
  /// written it.
  std::optional<std::string> read() const;
  void write(std::string_view bytes) const;

private:
  std::string label;
  std::filesystem::path path;
};

/// Returns the module that is stored for `key`, or else calls `compile` and
/// stores its result.
Module loadOrCompile(std::initializer_list<std::string_view> key,
                     const std::function<Module()> &compile);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_CACHE_H
