//===- Nesting.h - Text that the parser can take ----------------*- C++ -*-===//

#ifndef QUANT_OPT_PROGRAM_NESTING_H
#define QUANT_OPT_PROGRAM_NESTING_H

#include "llvm/ADT/StringRef.h"

namespace quant_opt {

/// MLIR's parser recurses at each bracket, until the stack overflows. Throws a
/// runtime::Error well before that depth.
void checkNesting(llvm::StringRef text, llvm::StringRef sourceName);

} // namespace quant_opt

#endif // QUANT_OPT_PROGRAM_NESTING_H
