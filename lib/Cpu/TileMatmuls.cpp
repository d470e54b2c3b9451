//===- TileMatmuls.cpp - Matmuls from packed panels -----------------------===//

#include "Contraction.h"
#include "quant-opt/Cpu/Passes.h"
#include "quant-opt/Support/Emit.h"

#include "mlir/Dialect/SCF/Utils/Utils.h"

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
/// The same, where a vector runs along the terms.
constexpr int64_t kVectorsTogether = 4;
constexpr int64_t kCacheLineBits = 512;

namespace {

/// Some neighbouring rows, columns or terms.
struct Span {
  Int first;
  Int count;
};

/// Emits the work of one task.
class Task {
public:
  Task(ImplicitLocOpBuilder &b, SymbolTable &symbols, Contraction matmul,
       Value sums, int64_t width)
      : b(b), symbols(symbols), matmul(matmul), sums(sums), width(width),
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
  void emitApart(function_ref<void()> body);

  void prefetchAfter(Int term, Int column);
  void decode(Span terms, Int k, int64_t count, int64_t step, Int column,
              function_ref<void(Value, Int)> store);
  void packColumn(Span terms, Int column, Int row);
  void packWeights(Span terms, Span columns);
  void packTransposedWeights(Span terms, Span columns);
  void packInputs(Int row, int64_t rows, Span terms);
  void multiply(Int row, int64_t rows, Span terms, Span columns);

  ImplicitLocOpBuilder &b;
  SymbolTable &symbols;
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

/// Gives what `body` emits a function, and so all the registers, to itself.
/// Beside the constants of a decoder, LLVM spills the sums.
void Task::emitApart(function_ref<void()> body) {
  auto scope = scf::ExecuteRegionOp::create(b, TypeRange());
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&scope.getRegion());
  body();
  scf::YieldOp::create(b);
  IRRewriter rewriter(b);
  func::CallOp call;
  func::FuncOp function = *outlineSingleBlockRegion(
      rewriter, b.getLoc(), scope.getRegion(), "quant_opt.multiply", &call);
  function->remove();
  function.setPrivate();
  function->setAttr("llvm.linkage",
                    b.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));
  call.setCallee(symbols.insert(function));
  rewriter.moveOpBefore(call, scope);
  rewriter.eraseOp(scope);
}

/// Fetches what is stored of the panel after the one at `term` and `column`.
/// Its rows are too short and too far apart for the processor to foresee.
void Task::prefetchAfter(Int term, Int column) {
  Value stored = matmul.getStoredWeight();
  if (!stored || !getElementTypeOrSelf(stored).isIntOrFloat())
    return;
  Int staysInColumn = term + kPanelDepth < matmul.getDepth();
  Int k = staysInColumn.select(term + kPanelDepth, index(0));
  Int n = staysInColumn.select(column, column + width);
  auto locate = [&](Int k, Int n) {
    return matmul.emitStoredPlace(b, k.min(matmul.getDepth() - 1),
                                  n.min(matmul.getColumns() - 1));
  };
  SmallVector<Value> first = locate(k, n),
                     last = locate(k + (kPanelDepth - 1), n + (width - 1));
  auto getExtent = [&](int axis) {
    return (Int(b, last[axis]) - first[axis]).min(kPanelDepth - 1);
  };
  auto fetch = [&](Int row, Int column) {
    memref::PrefetchOp::create(
        b, stored, ValueRange{row + first[0], column + first[1]},
        /*isWrite=*/false, /*localityHint=*/2, /*isDataCache=*/true);
  };
  Int across = getExtent(1);
  int64_t line = llvm::divideCeilSigned(
      kCacheLineBits,
      int64_t{getElementTypeOrSelf(stored).getIntOrFloatBitWidth()});
  emitLoop(index(0), getExtent(0) + 1, 1, [&](Int row) {
    emitLoop(index(0), across, line, [&](Int column) { fetch(row, column); });
    fetch(row, across);
  });
}

/// Decodes `count` terms of a column, which lie `step` apart from term `k` of
/// the panel, and only then stores them: that lets them share their loads.
void Task::decode(Span terms, Int k, int64_t count, int64_t step, Int column,
                  function_ref<void(Value, Int)> store) {
  SmallVector<Value> values;
  for (int64_t i = 0; i < count; ++i)
    values.push_back(
        matmul.emitWeight(b, terms.first + Value(k) + i * step, column));
  for (int64_t i = 0; i < count; ++i)
    store(values[i], k + i * step);
}

void Task::packWeights(Span terms, Span columns) {
  int64_t together = std::gcd(matmul.getDepth(), kTermsTogether);
  emitGrid(terms.count, together, columns.count, [&](Int k, Int n) {
    decode(terms, k, together, 1, columns.first + Value(n),
           [&](Value value, Int at) {
             memref::StoreOp::create(b, value, weights, ValueRange{at, n});
           });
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

/// Decodes `column` along its terms, where the codes lie together, into `row`
/// of the buffer that is to be transposed.
void Task::packColumn(Span terms, Int column, Int row) {
  auto store = [&](Value value, Int at) {
    memref::StoreOp::create(b, value, transposed, ValueRange{row, at});
  };
  int64_t together = std::gcd(matmul.getDepth(), kVectorsTogether * kLanes);
  if (together < kLanes)
    return emitGrid(index(1), 1, terms.count,
                    [&](Int, Int k) { decode(terms, k, 1, 1, column, store); });
  emitGrid(terms.count, together, index(kLanes), [&](Int k, Int lane) {
    decode(terms, k + Value(lane), together / kLanes, kLanes, column, store);
  });
}

void Task::packTransposedWeights(Span terms, Span columns) {
  emitLoop(index(0), columns.count, kLanes, [&](Int n) {
    emitLoop(index(0), getSpan(b, n, kLanes, columns.count).count, 1,
             [&](Int i) {
               packColumn(terms, columns.first + Value(n + Value(i)), i);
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

void Task::packInputs(Int row, int64_t rows, Span terms) {
  emitGrid(index(rows), 1, terms.count, [&](Int i, Int k) {
    Value value = matmul.emitInput(b, row + Value(i), terms.first + Value(k));
    memref::StoreOp::create(b, value, inputs, ValueRange{i, k});
  });
}

/// Adds the panel's terms to the sums of `rows` rows.
void Task::multiply(Int row, int64_t rows, Span terms, Span columns) {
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
    prefetchAfter(k, columns.first);
    if (transposed)
      packTransposedWeights(terms, columns);
    else
      packWeights(terms, columns);
    emitLoop(rows.first, rest, kRegisterRows, [&](Int row) {
      packInputs(row, kRegisterRows, terms);
      emitApart([&] { multiply(row, kRegisterRows, terms, columns); });
    });
    emitLoop(rest, end, 1, [&](Int row) {
      packInputs(row, 1, terms);
      multiply(row, 1, terms, columns);
    });
  });
}

static void tile(linalg::GenericOp op, SymbolTable &symbols, int64_t rowBytes) {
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
  Task(b, symbols, *matmul, sums, width).emit(ownRows, ownColumns);
  IRRewriter(b).eraseOp(op);
}

namespace {
struct TileMatmuls : cpu::impl::TileMatmulsPassBase<TileMatmuls> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<linalg::GenericOp> ops;
    getOperation().walk([&](linalg::GenericOp op) { ops.push_back(op); });
    for (linalg::GenericOp op : ops)
      tile(op, symbols, rowBytes);
  }
};
} // namespace
