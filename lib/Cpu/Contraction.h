//===- Contraction.h - A generic that is a matmul ---------------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_CPU_CONTRACTION_H
#define QUANT_OPT_LIB_CPU_CONTRACTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace quant_opt::cpu {

/// The CPU's vectors have this many elements. LLVM splits them where registers
/// are narrower.
constexpr int64_t kLanes = 16;

/// Whether the body of `op` only computes and loads, with no control flow.
bool hasPlainBody(mlir::linalg::GenericOp op);

/// `sums[row, column] += input(row, term) * weight(term, column)` in f32 or
/// f64, where only the number of rows may be dynamic. The factors are any
/// values of the op's body.
class Contraction {
public:
  static std::optional<Contraction> match(mlir::linalg::GenericOp op);

  int64_t getColumns() { return op.getStaticLoopRanges()[column]; }
  int64_t getDepth() { return op.getStaticLoopRanges()[term]; }

  /// Whether the weight is computed from `operand`, and the input is not.
  bool isOfWeight(mlir::OpOperand &operand);

  /// The largest matrix in memory that the weight comes from, or null.
  mlir::Value getStoredWeight();
  /// Whether its rows run along the terms, and not along the columns.
  bool isWeightTransposed();

  /// Each emits the part of the body that computes one factor, from buffers.
  mlir::Value emitInput(mlir::ImplicitLocOpBuilder &b, mlir::Value atRow,
                        mlir::Value atTerm);
  mlir::Value emitWeight(mlir::ImplicitLocOpBuilder &b, mlir::Value atTerm,
                         mlir::Value atColumn);
  /// The row and the column in the stored weight that an element comes from.
  llvm::SmallVector<mlir::Value> emitStoredPlace(mlir::ImplicitLocOpBuilder &b,
                                                 mlir::Value atTerm,
                                                 mlir::Value atColumn);

private:
  explicit Contraction(mlir::linalg::GenericOp op) : op(op) {}

  /// What `value` is computed from in the body, itself included.
  llvm::SetVector<mlir::Value> getSources(mlir::Value value);
  bool variesWith(mlir::Value value, unsigned loop);
  /// The buffer that a source is an element of, or null.
  mlir::Value getBuffer(mlir::Value source);
  /// The source that is an element of the stored weight, or null.
  mlir::Value findStoredElement();
  llvm::SmallVector<mlir::Value> getLoops(mlir::Value atTerm, unsigned other,
                                          mlir::Value atOther);
  mlir::AffineMap getMap(mlir::BlockArgument element);
  mlir::Value emit(mlir::ImplicitLocOpBuilder &b, mlir::Value factor,
                   llvm::ArrayRef<mlir::Value> loops);

  mlir::linalg::GenericOp op;
  unsigned row = 0, column = 0, term = 0;
  mlir::Value input, weight;
};

} // namespace quant_opt::cpu

#endif // QUANT_OPT_LIB_CPU_CONTRACTION_H
