//===- Patterns.h - What is raised ------------------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_PATTERNS_H
#define QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_PATTERNS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace quant_opt::raising {

/// Replaces values at once, and erases what that leaves unused at the end, so
/// that a list of ops stays valid meanwhile.
class Replacer {
public:
  void replace(mlir::Value old, mlir::Value replacement);
  void eraseUnused();

private:
  llvm::SetVector<mlir::Operation *> suspects;
};

/// Replaces `op` by a `matmul`. Otherwise returns why not.
llvm::StringRef raiseContraction(Replacer &replacer, mlir::linalg::LinalgOp op);

/// If `op` takes the absolute maxima from which MXFP4's codes and scales are
/// made, replaces those by the results of a `quantize`.
void raiseQuantization(Replacer &replacer, mlir::linalg::LinalgOp op);

/// `shaped` is `flat` with its rows expanded to `rowRank` dimensions. Has the
/// elementwise ops that follow work on `flat`, where they can be its epilogue.
void flattenUsers(Replacer &replacer, mlir::Value shaped, mlir::Value flat,
                  unsigned rowRank);

} // namespace quant_opt::raising

#endif // QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_PATTERNS_H
