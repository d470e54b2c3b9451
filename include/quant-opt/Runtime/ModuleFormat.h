//===- ModuleFormat.h - A module as bytes -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_MODULEFORMAT_H
#define QUANT_OPT_RUNTIME_MODULEFORMAT_H

#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Module.h"

#include <span>

namespace quant_opt::runtime {

/// Writes a header, and then blobs that each follow their 64-bit length: the
/// module as JSON, each cubin, and each constant. Integers are little-endian.
///
///   0             8         12                   16
///   | "QOPTMOD\0" | version | CRC-32 of the rest | length | blob | ...
std::vector<uint8_t> serialize(const Module &module);

/// Reads and verifies what `serialize` wrote. Throws an Error otherwise.
Module deserialize(std::span<const uint8_t> bytes);

/// Whether `bytes` start as a module does.
bool hasModuleMagic(std::span<const uint8_t> bytes);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_MODULEFORMAT_H
