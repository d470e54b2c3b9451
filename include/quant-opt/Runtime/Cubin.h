//===- Cubin.h - What the driver takes on trust -----------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_CUBIN_H
#define QUANT_OPT_RUNTIME_CUBIN_H

#include "quant-opt/Runtime/Module.h"

#include <map>

namespace quant_opt::runtime {

/// The driver is told neither the length of an image, nor how many parameters a
/// launch has, and reads as much of the host's memory as the image says.
///
/// Returns the bytes of each parameter that `kernel` declares, by its position.
/// Returns nothing unless the image is an ELF file that holds all its parts, or
/// PTX that ends in a zero.
std::optional<std::map<size_t, size_t>> inspect(const Kernel &kernel);

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_CUBIN_H
