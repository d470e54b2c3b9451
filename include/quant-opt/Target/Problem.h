//===- Problem.h - A matmul as schedules see it -----------------*- C++ -*-===//

#ifndef QUANT_OPT_TARGET_PROBLEM_H
#define QUANT_OPT_TARGET_PROBLEM_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

/// What it takes to compute one row of a matmul's input.
struct Front {
  int64_t instructions;
  int64_t scratchBytes;
};

/// A matmul, as far as its schedule depends on it.
struct Problem {
  /// May be dynamic.
  int64_t rows;
  int64_t depth;
  int64_t columns;
  ext::RecordAttr record;
  /// Null for panels.
  mlir::Type input;
  bool hasInputScales = false;
  bool isDiagonal = false;
  /// The fewest and the most that dynamic rows can be.
  std::pair<int64_t, int64_t> rowBounds = {0,
                                           std::numeric_limits<int64_t>::max()};
  /// Present if the op in front can become the prologue.
  std::optional<Front> front = std::nullopt;
  /// If the op behind can join the epilogue: the columns that it needs
  /// together.
  std::optional<int64_t> backColumns = std::nullopt;
  /// The part of the card that it gets, in a launch with others.
  double share = 1;
  /// Schedules that have turned out to be short of registers.
  llvm::SmallVector<ext::ScheduleAttr, 0> avoided = {};

  bool isNarrow() const { return input && input.getIntOrFloatBitWidth() == 8; }
  int64_t getInputBytes() const { return isNarrow() ? 1 : 2; }
  int64_t getWeightBytes() const {
    return 4 *
           mlir::ShapedType::getNumElements(record.getShape(depth, columns));
  }
};

} // namespace quant_opt

#endif // QUANT_OPT_TARGET_PROBLEM_H
