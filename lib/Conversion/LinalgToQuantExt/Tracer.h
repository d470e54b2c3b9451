//===- Tracer.h - An element, as a formula of stored ones -------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_TRACER_H
#define QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_TRACER_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace quant_opt::raising {

/// `loop / stride % size`. A dynamic size stands for the whole loop.
struct Digit {
  unsigned loop;
  int64_t stride;
  int64_t size;

  bool operator==(const Digit &) const = default;
};

/// An index, from its highest digit to its lowest. Reshapes only regroup
/// digits, so two indices can be compared whatever shapes they went through.
using Digits = llvm::SmallVector<Digit, 2>;
using Point = llvm::SmallVector<Digits, 4>;

/// How many values `index` takes; that may be dynamic.
int64_t countValues(const Digits &index);

/// The position of `point` in row-major order, in as few digits as possible.
Digits flatten(llvm::ArrayRef<Digits> point);

/// The indices that a projected permutation picks from `point`.
Point project(mlir::AffineMap map, const Point &point);

/// An element that the tracer does not look behind.
struct Read {
  /// A tensor or a scalar, or null if it is `constant`.
  mlir::Value source;
  mlir::DenseElementsAttr constant;
  Point at;

  llvm::ArrayRef<int64_t> getShape() const;
  /// Whether it goes through all elements in row-major order as `index` counts.
  bool follows(const Digits &index) const;
};

/// Follows elements back through elementwise ops and reshapes, and writes what
/// it finds as scalar ops in a block of its own, whose arguments are `Read`s.
/// Those values are called formulas. The IR is left as it is.
class Tracer {
public:
  enum class Depth : uint8_t { Arithmetic, Views };

  /// Indices are in terms of loops of these `sizes`.
  Tracer(mlir::Location loc, llvm::ArrayRef<int64_t> sizes)
      : b(loc, loc.getContext()), sizes(sizes) {
    b.setInsertionPointToEnd(&block);
  }

  llvm::ArrayRef<int64_t> getSizes() const { return sizes; }
  /// An index for each loop.
  Point getLoops() const;
  /// The quotient and the remainder, if digits can express them.
  std::optional<std::pair<Digits, Digits>> divide(Digits index,
                                                  int64_t divisor) const;

  mlir::Value trace(mlir::Value tensor, const Point &at);
  /// The formula of a `scalar` in the body of `op`, whose loops are `at`. Null
  /// if the body or the maps are beyond the tracer. `Views` passes only through
  /// what moves or widens elements.
  mlir::Value trace(mlir::linalg::LinalgOp op, mlir::Value scalar,
                    const Point &at, Depth depth = Depth::Arithmetic);

  /// Null unless `formula` is just that.
  const Read *getRead(mlir::Value formula) const;
  bool areEqual(mlir::Value first, mlir::Value second) const;
  /// The greatest stride in which `formulas` depend on each loop, or 0.
  llvm::SmallVector<int64_t>
  getStrides(llvm::ArrayRef<mlir::Value> formulas) const;

  bool isUniform(mlir::Value formula) const {
    return llvm::count(getStrides(formula), 0) == std::ssize(sizes);
  }

  /// Makes more formulas.
  mlir::ImplicitLocOpBuilder &getBuilder() { return b; }

private:
  std::optional<Digits> apply(mlir::AffineExpr expr, const Point &at) const;
  mlir::Value addRead(Read read, mlir::Type type);
  mlir::Value readConstant(mlir::DenseElementsAttr values, const Point &at);
  mlir::Value addOp(mlir::Operation *like, mlir::ValueRange operands);
  mlir::Value visit(mlir::Value value, const Point &at);
  mlir::Value visitProducer(mlir::OpResult result, const Point &at);
  mlir::Value visitBody(mlir::linalg::LinalgOp op, mlir::Value scalar,
                        const Point &at);
  /// Appends the indices into `shape` of the row-major position `index`.
  mlir::LogicalResult split(Digits index, llvm::ArrayRef<int64_t> shape,
                            Point &at) const;
  mlir::Value visitReshape(mlir::Operation *op, const Point &at);
  mlir::Value visitQuantized(mlir::Value tensor, const Point &at);

  /// A long chain of elementwise ops is no weight, and its paths multiply.
  static constexpr int kMaxProducers = 64;

  mlir::Block block;
  mlir::ImplicitLocOpBuilder b;
  llvm::SmallVector<int64_t> sizes;
  /// One for each of the block's arguments.
  std::vector<std::unique_ptr<Read>> reads;
  Depth depth = Depth::Arithmetic;
  int producersLeft = 0;
};

/// All that `formulas` are computed from, and themselves, operands first.
llvm::SetVector<mlir::Value> getParts(llvm::ArrayRef<mlir::Value> formulas);

/// `value` before any `arith.extf`.
mlir::Value skipWidening(mlir::Value value);

/// The size of each of `op`'s loops, static if any operand has it so.
llvm::SmallVector<int64_t> getLoopSizes(mlir::linalg::LinalgOp op);

} // namespace quant_opt::raising

#endif // QUANT_OPT_CONVERSION_LINALGTOQUANTEXT_TRACER_H
