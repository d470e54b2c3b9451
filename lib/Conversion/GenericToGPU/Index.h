//===- Index.h - Indices as sums of terms -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_GENERICTOGPU_INDEX_H
#define QUANT_OPT_CONVERSION_GENERICTOGPU_INDEX_H

#include "quant-opt/Support/Int.h"

#include <map>

namespace quant_opt {

/// A constant plus multiples of values that are not known when compiling. In
/// this form it shows which elements are the same, or neighbours, and how a run
/// of them is aligned.
struct Index {
  Index(int64_t constant = 0) : constant(constant) {}

  Index operator+(const Index &other) const;
  Index operator*(int64_t factor) const;

  /// The greatest divisor of `limit` and of all terms.
  int64_t getAlignment(int64_t limit) const;

  /// The factors, by the number of their value.
  std::map<unsigned, int64_t> terms;
  int64_t constant;
};

/// Identifies something that has been computed.
class Key {
public:
  explicit Key(const auto &...parts) { (add(parts), ...); }

  void add(int64_t number) { words.push_back(number); }
  void add(const void *pointer) { add(reinterpret_cast<int64_t>(pointer)); }
  void add(mlir::Value value) { add(value.getAsOpaquePointer()); }
  void add(const Index &index);
  void add(llvm::ArrayRef<Index> indices);

  bool operator<(const Key &other) const { return words < other.words; }

private:
  llvm::SmallVector<int64_t, 8> words;
};

/// Emits index arithmetic, and remembers what one thread has computed so far.
class Indexer {
public:
  explicit Indexer(mlir::ImplicitLocOpBuilder &b) : b(b) {}

  /// An index of `value`, which is below `bound` if that is given.
  Index get(mlir::Value value, std::optional<int64_t> bound = std::nullopt);
  Int emit(const Index &index);

  Index divide(const Index &index, int64_t divisor);
  Index remainder(const Index &index, int64_t divisor);
  Index min(const Index &index, int64_t limit);
  Index multiply(const Index &first, const Index &second);
  /// An i1, which is a constant wherever bounds decide it.
  Int isBelow(const Index &index, const Index &limit);
  /// The digits of `index`. The first is not reduced.
  llvm::SmallVector<Index> split(Index index, llvm::ArrayRef<Index> sizes);
  Index evaluate(mlir::AffineExpr expr, llvm::ArrayRef<Index> point);

  /// What `compute` gives, or gave earlier for `key`.
  llvm::SmallVector<mlir::Value>
  recall(const Key &key,
         llvm::function_ref<llvm::SmallVector<mlir::Value>()> compute);

  /// Runs `body` with the builder at the start of `block`, and forgets what it
  /// computes there.
  void inBlock(mlir::Block *block, llvm::function_ref<void()> body);

  mlir::ImplicitLocOpBuilder &b;

private:
  struct Parts;
  std::optional<Parts> takeApart(const Index &index, int64_t divisor) const;
  std::optional<int64_t> getMaximum(const Index &index) const;
  template <typename Op>
  Index apply(const Index &first, const Index &second,
              std::optional<int64_t> bound);

  llvm::SetVector<mlir::Value> values;
  llvm::DenseMap<unsigned, int64_t> bounds;
  std::map<Key, llvm::SmallVector<mlir::Value>> known;
};

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_GENERICTOGPU_INDEX_H
