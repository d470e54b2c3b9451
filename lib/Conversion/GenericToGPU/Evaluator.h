//===- Evaluator.h - Elements of tensors, on demand -------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_GENERICTOGPU_EVALUATOR_H
#define QUANT_OPT_CONVERSION_GENERICTOGPU_EVALUATOR_H

#include "Memory.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

using Point = llvm::SmallVector<Index>;

/// Threads that take turns at runs of neighbouring elements.
struct Team {
  int64_t threads = 1;
  Index thread;
};

/// Emits one thread's code for elements of the tensors in a `fused_generic`. An
/// element is computed where it is first read, from those that it needs.
class Evaluator {
public:
  /// `op` must be on buffers.
  Evaluator(mlir::ImplicitLocOpBuilder &b, ext::FusedGenericOp op);

  Index getSize(mlir::Value tensor, int64_t dim);
  Point getSizes(mlir::Value tensor);
  mlir::Value read(mlir::Value tensor, llvm::ArrayRef<Index> at);

  /// Reads several elements. If they are sums, one loop computes them all.
  llvm::SmallVector<Result> readAll(mlir::Value tensor,
                                    llvm::ArrayRef<Point> points);

  /// From now on, `source` gives the elements of `tensor`.
  void provide(mlir::Value tensor,
               std::function<mlir::Value(llvm::ArrayRef<Index>)> source);

  /// Takes `values` through this thread's share of the reduction that gives the
  /// elements at `points` of `result`. They hold each point's results in turn.
  llvm::SmallVector<mlir::Value> reduce(mlir::OpResult result,
                                        llvm::ArrayRef<Point> points,
                                        llvm::SmallVector<mlir::Value> values,
                                        const Team &team);

  /// Deals `count` runs to the team, and threads `values` through this
  /// thread's. `body` gets up to `maxUnrolled` at once, and else several in a
  /// loop. A thread that has none left gets the last again, with a condition
  /// that is false.
  struct Run {
    Index number;
    Int isOwn;
  };
  using RunsFn = llvm::function_ref<void(llvm::ArrayRef<Run>,
                                         llvm::SmallVector<mlir::Value> &)>;
  void forEachRun(const Index &count, const Team &team, int64_t maxUnrolled,
                  llvm::SmallVector<mlir::Value> &values, RunsFn body);

  Indexer indexer;
  Memory memory;

private:
  /// Scalars, of which indices are emitted only when something needs them.
  struct Frame {
    llvm::DenseMap<mlir::Value, mlir::Value> values;
    llvm::DenseMap<mlir::Value, Index> indices;
    Point point;
  };

  mlir::Value getValue(mlir::Value value, const Frame &frame);
  Index getIndex(mlir::OpFoldResult value, const Frame &frame);
  std::optional<Index> foldIndex(mlir::Operation *op, const Frame &frame);
  void execute(mlir::Operation *op, Frame &frame);
  void executeRegions(mlir::Operation *op, mlir::Operation *copy,
                      const Frame &frame);
  Point locate(mlir::linalg::LinalgOp op, mlir::OpOperand *operand,
               llvm::ArrayRef<Index> point);
  llvm::SmallVector<mlir::Value> readInits(mlir::OpResult result,
                                           llvm::ArrayRef<Index> at);
  llvm::SmallVector<mlir::Value> runBody(mlir::linalg::LinalgOp op, Point point,
                                         mlir::ValueRange outputs);
  mlir::Value readView(mlir::Operation *view, llvm::ArrayRef<Index> at);

  mlir::ImplicitLocOpBuilder &b;
  ext::FusedGenericOp fused;
  Frame top;
  llvm::DenseMap<mlir::Value, std::function<mlir::Value(llvm::ArrayRef<Index>)>>
      sources;
};

/// Fails unless an `Evaluator` knows every tensor in `op`.
mlir::LogicalResult checkEvaluable(ext::FusedGenericOp op);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_GENERICTOGPU_EVALUATOR_H
