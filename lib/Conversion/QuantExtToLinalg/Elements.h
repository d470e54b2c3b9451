//===- Elements.h - One element, from any storage ---------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ELEMENTS_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ELEMENTS_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Int.h"
#include "quant-opt/Target/PanelLayout.h"

namespace quant_opt {

/// The bits of an integer or a float, as an i32.
Int getBits(mlir::ImplicitLocOpBuilder &b, mlir::Value value);

/// The reverse, for the low bits.
mlir::Value fromBits(mlir::ImplicitLocOpBuilder &b, Int bits, mlir::Type type);

/// The only element of `tensor`.
mlir::Value getSingle(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor);

/// The value of the i32 `bits` as a code, scale or zero point of `type`, in
/// f32.
mlir::Value decodeBits(mlir::ImplicitLocOpBuilder &b, Int bits,
                       mlir::Type type);

/// The code at `indices` of the tensor that `words` packs, as an i32.
Int readCode(mlir::ImplicitLocOpBuilder &b, mlir::Value words, unsigned bits,
             ext::PackingAttr packing, llvm::ArrayRef<Int> indices);

/// The group of `row`, as an index below `count` whatever `groups` holds.
Int readGroup(mlir::ImplicitLocOpBuilder &b, mlir::Value groups, int64_t count,
              Int row);

/// A tensor as its checkpoint stores it. Indices are those of the dequantized
/// tensor, and codes, scales and zero points are their bits.
struct StoredWeight {
  ext::StoredTensors tensors;
  ext::FormatAttr format;

  Int getCode(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<Int> at) const;
  Int getZero(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<Int> at) const;
  Int getScale(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<Int> at) const;
  /// The dequantized element in f32. `global` is a tensor, or null.
  mlir::Value getValue(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<Int> at,
                       mlir::Value global) const;

private:
  llvm::SmallVector<Int, 2> getBlock(mlir::ImplicitLocOpBuilder &b,
                                     llvm::ArrayRef<Int> at) const;
};

/// The element at `at` of the result of `op`.
mlir::Value dequantizeElement(mlir::ImplicitLocOpBuilder &b,
                              ext::DequantizeOp op, llvm::ArrayRef<Int> at);

/// The bits of an element's code, and of its block's scale and zero point.
struct RecordElement {
  Int code;
  Int scale;
  Int zero;

  /// In f32.
  mlir::Value getValue(mlir::ImplicitLocOpBuilder &b,
                       ext::RecordAttr record) const;
};

/// Element `(k, column)` of the weight that `records` hold.
RecordElement readRecords(mlir::ImplicitLocOpBuilder &b, mlir::Value records,
                          ext::RecordAttr record, Int k, Int column);

/// An element of the operand that `panels` hold, in f32.
mlir::Value readPanels(mlir::ImplicitLocOpBuilder &b, mlir::Value panels,
                       ext::RecordAttr record, PanelIndex index);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_ELEMENTS_H
