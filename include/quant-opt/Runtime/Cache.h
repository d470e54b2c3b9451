//===- Cache.h - Compiled modules on disk -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_CACHE_H
#define QUANT_OPT_RUNTIME_CACHE_H

#include "quant-opt/Runtime/Module.h"

#include <functional>
#include <initializer_list>
#include <string_view>

namespace quant_opt::runtime {

/// Returns the module that this very build of the compiler stored for `key`,
/// or else calls `compile` and stores its result.
///
/// The folder is $QUANT_OPT_CACHE_DIR, else $XDG_CACHE_HOME/quant-opt, else
/// ~/.cache/quant-opt. Processes may share it. An entry that is damaged or that
/// another user could have written is replaced, and a folder that cannot be
/// written only costs time.
Module loadOrCompile(std::initializer_list<std::string_view> key,
                     const std::function<Module()> &compile);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_CACHE_H
