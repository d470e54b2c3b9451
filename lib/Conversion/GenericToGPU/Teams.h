//===- Teams.h - A team of threads for each row -----------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_GENERICTOGPU_TEAMS_H
#define QUANT_OPT_CONVERSION_GENERICTOGPU_TEAMS_H

#include "Evaluator.h"
#include "quant-opt/Target/RowPlan.h"

namespace quant_opt {

/// `bytes` of shared memory for the launch that `b` is in.
mlir::Value getScratch(mlir::ImplicitLocOpBuilder &b, int64_t bytes);

/// `scratch`, from `offset` bytes on, as elements of `type`.
mlir::Value viewScratch(mlir::ImplicitLocOpBuilder &b, mlir::Value scratch,
                        int64_t offset, mlir::Type type);

/// Emits the phases of a plan. The block's first threads are `teams` teams,
/// each a power of two of lanes or whole warps, and all of them must run this
/// code.
class Teams {
public:
  Teams(Evaluator &evaluator, const RowPlan &plan, int64_t teams,
        int64_t threads);

  /// This thread's team.
  const Index &getNumber() const { return number; }

  /// Computes one segment of one row of `op`'s results, and stores it if
  /// `isReal`.
  void run(ext::FusedGenericOp op, const Index &row, const Index &segment,
           Int isReal);

  /// Computes what later phases read of `phase`, for one segment of one row.
  void share(const Phase &phase, const Index &row, const Index &segment);

  /// Deals out `count` elements of a row of `phase`, from column `first`. Those
  /// past `end` are zeros. `write` gets each run, and whether it is the
  /// thread's own.
  void deal(const Phase &phase, const Index &row, const Index &first,
            int64_t count, int64_t end, int64_t run,
            llvm::function_ref<void(llvm::ArrayRef<Result>, Int)> write);

private:
  Point locate(mlir::Value tensor, const Index &row, const Index &column);
  void synchronize();
  mlir::Value combine(mlir::Operation *combiner, mlir::Value value);
  void shareTotal(const Phase &phase, const Point &at);
  void shareStage(const Phase &phase, const Index &row, const Index &segment);

  Evaluator &evaluator;
  Indexer &indexer;
  mlir::ImplicitLocOpBuilder &b;
  const RowPlan &plan;
  int64_t teams;
  Team team;
  Index number;
  /// Taken when first needed: the slots, and then the totals.
  mlir::Value slots;
  llvm::DenseSet<int64_t> usedSlots;
};

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_GENERICTOGPU_TEAMS_H
