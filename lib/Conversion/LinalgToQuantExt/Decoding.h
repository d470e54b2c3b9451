//===- Decoding.h - Formulas that dequantize --------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_DECODING_H
#define QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_DECODING_H

#include "Matrix.h"

namespace quant_opt::raising {

inline bool isPlainFloat(mlir::Type type) {
  return llvm::isa<mlir::Float16Type, mlir::BFloat16Type, mlir::Float32Type>(
      type);
}

/// A formula, and how to take its bits if it is an integer.
struct Number {
  mlir::Value formula;
  unsigned bits = 0;
  bool isSigned = false;
};

struct Factor {
  mlir::Value formula;
  bool divides = false;
};

/// `(code * inner ± addend) * outer`, each of the two a product of factors.
struct Decoding {
  Number code;
  llvm::SmallVector<Factor> inner;
  /// Its formula may be null.
  Number addend;
  bool subtracts = false;
  llvm::SmallVector<Factor> outer;

  /// All formulas but the code's.
  llvm::SmallVector<mlir::Value> getParameters() const;
};

/// Takes `formula` apart, or gives the `reason` why it is no decoding.
std::optional<Decoding> matchDecoding(Tracer &tracer, mlir::Value formula,
                                      llvm::StringRef &reason);

/// Whether any part of `formula` is a code of 2 to 8 bits.
bool hasCodes(mlir::Value formula);

/// The `dequantize` that gives `matrix` in `element`.
mlir::Value buildDequantize(mlir::ImplicitLocOpBuilder &b, const Matrix &matrix,
                            const Decoding &decoding, mlir::Type element);

} // namespace quant_opt::raising

#endif // QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_DECODING_H
