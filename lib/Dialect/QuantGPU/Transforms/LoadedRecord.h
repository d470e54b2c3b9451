//===- LoadedRecord.h - From a record to fragments --------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_LOADEDRECORD_H
#define QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_LOADEDRECORD_H

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt::kernel {

/// A lane's share of one record, in registers, and what can be made of it. This
/// is the only part of a kernel that depends on the format. What it emits twice
/// is left to CSE.
class LoadedRecord {
public:
  LoadedRecord(mlir::ImplicitLocOpBuilder &b, ContractOp op, Int chunk,
               Int index);

  /// The finished weights of fragment `i`, in the unit of the record's sums.
  mlir::Value getWeights(int64_t i) const;

  /// The codes of fragment `i`, as cheaply as they can be multiplied.
  mlir::Value getCodes(int64_t i) const;

  /// Adds one group's share to `sums`, from the `products` of its codes and,
  /// for integer codes, the plain sum of the input:
  ///
  ///   sums + (products - zero * inputSum) * scale
  mlir::Value addGroup(int64_t group, mlir::Value sums, mlir::Value products,
                       mlir::Value inputSum) const;

  /// For an 8-bit input: half of the weights in its type, unscaled, and what
  /// turns a lane's four products with them into sums.
  mlir::Value getNarrowWeights(int64_t half) const;
  mlir::Value getNarrowFactors() const;

private:
  mlir::Value getNarrowWord(int64_t i, int64_t column) const;
  bool staysHigh() const;
  bool isNegated() const;
  /// A vector of 32 bits, as a word.
  Int join(mlir::Value vector) const;
  /// A value for each of a lane's four sums.
  mlir::Value
  forColumns(llvm::function_ref<mlir::Value(int64_t column)> get) const;
  mlir::FloatType getFloatType() const {
    return llvm::cast<mlir::FloatType>(type);
  }

  mlir::Value loadWord(int64_t number) const;
  mlir::Value decode(mlir::Value word, int64_t shift, int64_t column,
                     int unit) const;
  mlir::Value decodeRegister(int64_t number, int unit) const;
  mlir::Value
  makeFragment(int64_t i,
               llvm::function_ref<mlir::Value(int64_t)> getRegister) const;

  /// The unit of `getCodes`.
  int getCodesUnit(int64_t column) const;
  mlir::Value subtractZero(mlir::Value codes, int64_t group, int64_t column,
                           int unit) const;
  mlir::Value applyScale(mlir::Value values, int64_t group, int64_t column,
                         int unit) const;
  mlir::Value applyPowerScale(mlir::Value values, int64_t group, int64_t column,
                              int unit) const;

  /// The integer zero point, decoded as a code is.
  mlir::Value decodeZero(int64_t group, int64_t column, int unit) const;
  /// The 8-bit scales of a lane's two columns, one in each half of a word.
  Int getScaleBytes(int64_t group) const;
  /// A scale or a float zero point, in f32.
  mlir::Value getScale(int64_t group, int64_t column) const;
  mlir::Value getFloatZero(int64_t group, int64_t column) const;

  mlir::ImplicitLocOpBuilder &b;
  ext::RecordAttr record;
  /// The input's.
  mlir::Type type;
  mlir::Value tile;
  Int chunk;
  Int index;
  llvm::SmallVector<mlir::Value> words;
  /// For each group, one integer that holds both columns' values.
  mlir::Value scales;
  mlir::Value zeros;
};

} // namespace quant_opt::kernel

#endif // QUANT_OPT_DIALECT_QUANTGPU_TRANSFORMS_LOADEDRECORD_H
