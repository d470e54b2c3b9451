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

  /// Whether neighbouring terms of the weight, and not neighbouring columns,
  /// come from neighbouring places in its largest buffer.
  bool isWeightTransposed();

  /// Each emits the part of the body that computes one factor, from buffers.
  mlir::Value emitInput(mlir::ImplicitLocOpBuilder &b, mlir::Value atRow,
                        mlir::Value atTerm);
  mlir::Value emitWeight(mlir::ImplicitLocOpBuilder &b, mlir::Value atTerm,
                         mlir::Value atColumn);

private:
  explicit Contraction(mlir::linalg::GenericOp op) : op(op) {}

  /// What `value` is computed from in the body, itself included.
  llvm::SetVector<mlir::Value> getSources(mlir::Value value);
  bool variesWith(mlir::Value value, unsigned loop);
  mlir::Value emit(mlir::ImplicitLocOpBuilder &b, mlir::Value factor,
                   llvm::ArrayRef<mlir::Value> loops);

  mlir::linalg::GenericOp op;
  unsigned row = 0, column = 0, term = 0;
  mlir::Value input, weight;
};

} // namespace quant_opt::cpu

#endif // QUANT_OPT_LIB_CPU_CONTRACTION_H
