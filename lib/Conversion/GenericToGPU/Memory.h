//===- Memory.h - Loads and stores in runs ----------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_GENERICTOGPU_MEMORY_H
#define QUANT_OPT_CONVERSION_GENERICTOGPU_MEMORY_H

#include "Index.h"

namespace quant_opt {

/// An element that a thread has computed, and where it goes.
struct Result {
  llvm::SmallVector<Index> at;
  mlir::Value value;
};

/// Reads and writes buffers up to 16 bytes at a time. Whole buffers must be
/// aligned to that.
class Memory {
public:
  explicit Memory(Indexer &indexer) : indexer(indexer), b(indexer.b) {}

  Index getSize(mlir::Value buffer, int64_t dim);

  /// Loads all of the aligned run that holds the element, once. The buffer must
  /// not change from then on.
  mlir::Value load(mlir::Value buffer, llvm::ArrayRef<Index> at);

  /// Joins neighbours among `results`, and stores them where `condition` holds.
  void store(mlir::Value buffer, llvm::ArrayRef<Result> results,
             mlir::Value condition);

  /// Moves the loads from global memory above their block's stores and
  /// exchanges, so that all of them are in flight together.
  void hoistLoads();

private:
  struct Place;
  Place locate(mlir::Value buffer, llvm::ArrayRef<Index> at);
  bool hoist(mlir::Operation *op, mlir::Operation *anchor);

  Indexer &indexer;
  mlir::ImplicitLocOpBuilder &b;
  llvm::SetVector<mlir::Operation *> globalLoads;
};

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_GENERICTOGPU_MEMORY_H
