//===- RowPlan.h - Linalg ops as the work of a team -------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_ROWPLAN_H
#define QUANT_OPT_TARGET_ROWPLAN_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

/// Whether `op` only says where its first operand's elements are.
bool isView(mlir::Operation *op);

/// The elements in one row of `tensor`; dynamic if any size but the first is.
int64_t getRowWidth(mlir::Value tensor);

/// The linalg op that `use` belongs to, as an operand or in its body.
mlir::linalg::LinalgOp getReader(mlir::OpOperand &use);

/// The most parts of a row such that a point of `use`'s reader reads only in
/// its own row and part. 0 if it may read other rows.
int64_t getSegments(mlir::OpOperand &use);

/// Whether `use` reads at a column that it has loaded.
bool isScattered(mlir::OpOperand &use);

/// The points of `op`'s reductions, or dynamic.
int64_t getReductionLength(mlir::linalg::LinalgOp op);

/// A tensor that a team computes as a whole. All others are computed where they
/// are read.
struct Phase {
  mlir::Value value;
  /// Its elements in a segment, and how many neighbours a thread takes.
  int64_t width;
  int64_t run;
  /// It is a single total, which every thread of the team gets.
  bool isTotal;
  /// Otherwise, if later phases read it: its place in shared memory.
  std::optional<int64_t> slot;
};

/// How a team of threads computes one segment of one row.
struct RowPlan {
  llvm::SmallVector<Phase> phases;
  int64_t segments;
  /// The size of a team that has the segment to itself.
  int64_t threads;
  int64_t slots = 0;
  int64_t slotBytes = 0;
  /// About how many instructions the segment takes.
  int64_t instructions = 0;

  /// A total has a word for each warp.
  static constexpr int64_t kTotalBytes = 128;
  /// After each 128 bytes a slot skips 16, so that runs do not share banks.
  static constexpr int64_t kBankBytes = 128;
  static constexpr int64_t kSkewBytes = 16;

  int64_t getScratchBytes() const;
};

/// Whether any of `ops` reads `value`, or a view of it.
bool isReadBy(mlir::Value value, llvm::ArrayRef<mlir::Operation *> ops);

/// Whether `value` costs too much to compute at each of its reads by `ops`.
bool isStage(mlir::Value value, llvm::ArrayRef<mlir::Operation *> ops);

/// Plans `ops`, which are in order. It may join `segments` that are too short.
RowPlan planRows(llvm::ArrayRef<mlir::Operation *> ops,
                 mlir::ValueRange results, int64_t segments);
RowPlan planRows(ext::FusedGenericOp op, int64_t segments);

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_ROWPLAN_H
