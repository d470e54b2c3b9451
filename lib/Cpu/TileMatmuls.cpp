//===- TileMatmuls.cpp - Matmuls from packed panels -----------------------===//

#include "Contraction.h"
#include "quant-opt/Cpu/Passes.h"
#include "quant-opt/Support/Emit.h"

#include <numeric>

namespace quant_opt::cpu {
#define GEN_PASS_DEF_TILEMATMULSPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::cpu;

/// The rows of sums that stay in registers.
constexpr int64_t kRegisterRows = 6;
/// Enough rows to hide the cost of decoding a panel for them.
constexpr int64_t kTaskRows = 44 * kRegisterRows;
/// The terms in a panel, which then fits in the first-level cache.
constexpr int64_t kPanelDepth = 128;
/// Terms that are decoded together, and so share the loads of words and scales.
constexpr int64_t kTermsTogether = 8;

namespace {

/// Some neighbouring rows, columns or terms.
struct Span {
  Int first;
  Int count;
};

/// Emits the work of one task.
class Task {
public:
  Task(ImplicitLocOpBuilder &b, Contraction matmul, Value sums, int64_t width)
      : b(b), matmul(matmul), sums(sums), width(width),
        element(getElementTypeOrSelf(sums)),
        weights(allocate(kPanelDepth, width)),
        inputs(allocate(kRegisterRows, kPanelDepth)) {
    if (matmul.isWeightTransposed())
      transposed = allocate(kLanes, kPanelDepth);
  }

  void emit(Span rows, Span columns);

private:
  Int index(int64_t number) { return Int::index(b, number); }
  Value allocate(int64_t rows, int64_t columns);
  void emitLoop(Int first, Int end, int64_t step, function_ref<void(Int)> body);
  void emitGrid(Int rows, int64_t step, Int columns,
                function_ref<void(Int, Int)> body);

  void packWeights(Span terms, Span columns);
  void packTransposedWeights(Span terms, Span columns);
  void multiply(Int row, int64_t rows, Span terms, Span columns);

  ImplicitLocOpBuilder &b;
  Contraction matmul;
  Value sums;
  int64_t width;
  Type element;
  Value weights, inputs, transposed;
};

} // namespace

/// The part of `total` that starts at `first`, and has at most `size`.
static Span getSpan(ImplicitLocOpBuilder &b, Int first, int64_t size,
                    Value total) {
  std::optional<int64_t> known = getConstantIntValue(total);
  if (known && (*known <= size || *known % size == 0))
    return {first, Int::index(b, std::min(*known, size))};
  return {first, (Int(b, total) - Value(first)).min(size)};
}

Value Task::allocate(int64_t rows, int64_t columns) {
  Value buffer = memref::AllocaOp::create(
      b, MemRefType::get({rows, columns}, element), b.getI64IntegerAttr(64));
  // Lanes past the last column are multiplied too, and subnormals are slow.
  if (matmul.getColumns() % width != 0)
    emitGrid(index(rows), 1, index(columns), [&](Int i, Int j) {
      memref::StoreOp::create(b, floatConstant(b, element, 0), buffer,
                              ValueRange{i, j});
    });
  return buffer;
}

void Task::emitLoop(Int first, Int end, int64_t step,
                    function_ref<void(Int)> body) {
  auto loop = scf::ForOp::create(b, first, end, index(step));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  body({b, loop.getInductionVar()});
}

/// A nest whose inner loop is for the vectorizer.
void Task::emitGrid(Int rows, int64_t step, Int columns,
                    function_ref<void(Int, Int)> body) {
  auto loops = scf::ParallelOp::create(b, ValueRange{index(0), index(0)},
                                       ValueRange{rows, columns},
                                       ValueRange{index(step), index(1)});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loops.getBody());
  body({b, loops.getInductionVars()[0]}, {b, loops.getInductionVars()[1]});
}

void Task::packWeights(Span terms, Span columns) {
  int64_t together = std::gcd(matmul.getDepth(), kTermsTogether);
  emitGrid(terms.count, together, columns.count, [&](Int k, Int n) {
    // A store between two equal loads would keep them apart.
    SmallVector<Value> values;
    for (int64_t i = 0; i < together; ++i)
      values.push_back(matmul.emitWeight(b, terms.first + Value(k) + i,
                                         columns.first + Value(n)));
    for (int64_t i = 0; i < together; ++i)
      memref::StoreOp::create(b, values[i], weights, ValueRange{k + i, n});
  });
}

/// Interleaves the first half of the rows with the second, once for each bit of
/// a lane's number.
static SmallVector<Value> transpose(ImplicitLocOpBuilder &b,
                                    SmallVector<Value> rows) {
  for (int64_t bit = 1; bit < kLanes; bit *= 2) {
    SmallVector<Value> next;
    for (int64_t i = 0; i < kLanes; ++i) {
      SmallVector<int64_t> mask;
      for (int64_t lane = 0; lane < kLanes; ++lane)
        mask.push_back(lane % 2 * kLanes + i % 2 * (kLanes / 2) + lane / 2);
      next.push_back(vector::ShuffleOp::create(b, rows[i / 2],
                                               rows[i / 2 + kLanes / 2], mask));
    }
    rows = next;
  }
  return rows;
}

/// Decodes along the terms, where the codes lie together, and turns the result.
void Task::packTransposedWeights(Span terms, Span columns) {
  emitLoop(index(0), columns.count, kLanes, [&](Int n) {
    Span part = getSpan(b, n, kLanes, columns.count);
    emitGrid(part.count, 1, terms.count, [&](Int i, Int k) {
      Value value = matmul.emitWeight(b, terms.first + Value(k),
                                      columns.first + Value(n + Value(i)));
      memref::StoreOp::create(b, value, transposed, ValueRange{i, k});
    });
    emitLoop(index(0), terms.count, kLanes, [&](Int k) {
      SmallVector<Value> rows;
      for (int64_t i = 0; i < kLanes; ++i)
        rows.push_back(
            vector::LoadOp::create(b, VectorType::get(kLanes, element),
                                   transposed, ValueRange{index(i), k}));
      rows = transpose(b, rows);
      for (int64_t i = 0; i < kLanes; ++i)
        vector::StoreOp::create(b, rows[i], weights, ValueRange{k + i, n});
    });
  });
}

/// Adds the panel's terms to the sums of `rows` rows.
void Task::multiply(Int row, int64_t rows, Span terms, Span columns) {
  emitGrid(index(rows), 1, terms.count, [&](Int i, Int k) {
    Value value = matmul.emitInput(b, row + Value(i), terms.first + Value(k));
    memref::StoreOp::create(b, value, inputs, ValueRange{i, k});
  });

  // LLVM drops a mask that is full.
  auto type = VectorType::get(width, element);
  Value mask = vector::CreateMaskOp::create(b, type.clone(b.getI1Type()),
                                            Value(columns.count));
  SmallVector<Value> before;
  for (int64_t i = 0; i < rows; ++i)
    before.push_back(vector::MaskedLoadOp::create(
        b, type, sums, ValueRange{row + i, columns.first}, mask,
        floatConstant(b, type, 0)));
  auto addTerm = [&](OpBuilder &, Location, Value k, ValueRange sofar) {
    Value weight =
        vector::LoadOp::create(b, type, weights, ValueRange{k, index(0)});
    SmallVector<Value> next;
    for (int64_t i = 0; i < rows; ++i) {
      Value input = memref::LoadOp::create(b, inputs, ValueRange{index(i), k});
      next.push_back(vector::FMAOp::create(
          b, vector::BroadcastOp::create(b, type, input), weight, sofar[i]));
    }
    scf::YieldOp::create(b, next);
  };
  auto loop =
      scf::ForOp::create(b, index(0), terms.count, index(1), before, addTerm);
  for (int64_t i = 0; i < rows; ++i)
    vector::MaskedStoreOp::create(b, sums, ValueRange{row + i, columns.first},
                                  mask, loop.getResult(i));
}

void Task::emit(Span rows, Span columns) {
  Int end = rows.first + Value(rows.count);
  Int rest = end - Value(rows.count % kRegisterRows);
  Int depth = index(matmul.getDepth());
  emitLoop(index(0), depth, kPanelDepth, [&](Int k) {
    Span terms = getSpan(b, k, kPanelDepth, depth);
    if (transposed)
      packTransposedWeights(terms, columns);
    else
      packWeights(terms, columns);
    emitLoop(rows.first, rest, kRegisterRows,
             [&](Int row) { multiply(row, kRegisterRows, terms, columns); });
    emitLoop(rest, end, 1, [&](Int row) { multiply(row, 1, terms, columns); });
  });
}

static void tile(linalg::GenericOp op, int64_t rowBytes) {
  std::optional<Contraction> matmul = Contraction::match(op);
  if (!matmul || !op.hasPureBufferSemantics())
    return;
  Value sums = op.getOutputs()[0];
  auto type = cast<MemRefType>(sums.getType());
  if (!type.isLastDimUnitStride())
    return;
  int64_t columns = matmul->getColumns();
  int64_t width = llvm::alignTo(
      std::clamp<int64_t>(rowBytes * 8 / type.getElementTypeBitWidth(), 1,
                          columns),
      kLanes);
  int64_t panels = llvm::divideCeilSigned(columns, width);

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Int rows(b, b.createOrFold<memref::DimOp>(sums, 0));
  auto tasks = scf::ForallOp::create(
      b, getAsOpFoldResult(Value(rows.ceilDiv(kTaskRows) * panels)),
      ValueRange(), std::nullopt);
  b.setInsertionPointToStart(tasks.getBody());
  Int number(b, tasks.getInductionVar(0));
  Span ownRows = getSpan(b, number / panels * kTaskRows, kTaskRows, rows);
  Span ownColumns =
      getSpan(b, number % panels * width, width, Int::index(b, columns));
  Task(b, *matmul, sums, width).emit(ownRows, ownColumns);
  IRRewriter(b).eraseOp(op);
}

namespace {
struct TileMatmuls : cpu::impl::TileMatmulsPassBase<TileMatmuls> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](linalg::GenericOp op) { tile(op, rowBytes); });
  }
};
} // namespace
