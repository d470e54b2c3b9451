//===- Elements.h - One element of a weight, from any storage ---*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ELEMENTS_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ELEMENTS_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt {

/// The code at `indices` of the tensor that `words` packs, as an i32.
Int readCode(mlir::ImplicitLocOpBuilder &b, mlir::Value words, unsigned bits,
             ext::PackingAttr packing, llvm::ArrayRef<Int> indices);

/// A weight as its checkpoint stores it. Indices are those of the dequantized
/// tensor; codes and zero points are i32.
struct StoredWeight {
  mlir::Value codes;
  mlir::Value scales;
  mlir::Value zeros;
  ext::FormatAttr format;

  Int getCode(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<Int> at) const;
  Int getZero(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<Int> at) const;
  mlir::Value getScale(mlir::ImplicitLocOpBuilder &b,
                       llvm::ArrayRef<Int> at) const;
  /// The dequantized element, in f32.
  mlir::Value getValue(mlir::ImplicitLocOpBuilder &b,
                       llvm::ArrayRef<Int> at) const;
};

/// Element `(k, column)` of the weight that `records` hold, in f32.
mlir::Value readRecords(mlir::ImplicitLocOpBuilder &b, mlir::Value records,
                        ext::RecordAttr record, Int k, Int column);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ELEMENTS_H
