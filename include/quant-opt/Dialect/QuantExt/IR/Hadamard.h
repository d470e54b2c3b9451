//===- Hadamard.h - Hadamard matrices of rotated checkpoints ----*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_HADAMARD_H
#define QUANT_OPT_DIALECT_QUANTEXT_IR_HADAMARD_H

#include <cstdint>
#include <vector>

namespace quant_opt {

/// The m of `width = m * 2^p`, as GPTQModel chooses it: the first of 172, 156,
/// 140, 108, 60, 52, 36, 28, 40, 20, 12 and 1 that divides `width`. 0 if what
/// remains is no power of two.
int64_t getHadamardFactor(int64_t width);

/// The row-major matrix of +1 and -1 for a factor `order`. Many matrices have
/// each order; this is the one that GPTQModel's weights were rotated with.
std::vector<int8_t> buildHadamard(int64_t order);

} // namespace quant_opt

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_HADAMARD_H
