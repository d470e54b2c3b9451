//===- Epilogue.cpp - From sums to stored results -------------------------===//

#include "Epilogue.h"

#include "Slice.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Real.h"
#include "quant-opt/Target/CodeField.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;
using namespace quant_opt::kernel;

/// Whether `count` elements of `buffer` along loop `dim` are one aligned run.
static bool isRun(ImplicitLocOpBuilder &b, Value buffer, AffineMap map,
                  unsigned dim, int64_t count) {
  MemRefType whole =
      getSlice(buffer,
               b.getBlock()->getParent()->getParentOfType<gpu::LaunchOp>())
          .whole.getType();
  return whole.getLayout().isIdentity() && whole.getRank() > 0 &&
         whole.getElementTypeBitWidth() >= 8 &&
         map.getResults().back() == b.getAffineDimExpr(dim) &&
         whole.getShape().back() % count == 0;
}

/// `count` elements of `buffer` from `at`, along the last loop of those.
static SmallVector<Value> loadRun(ImplicitLocOpBuilder &b, Value buffer,
                                  AffineMap map, ArrayRef<Value> at,
                                  int64_t count) {
  Type element = getElementTypeOrSelf(buffer);
  auto load = vector::LoadOp::create(b, VectorType::get(count, element), buffer,
                                     applyPermutationMap(map, at));
  load.setAlignment(
      std::min<int64_t>(count * element.getIntOrFloatBitWidth() / 8, 16));
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    return vector::ExtractOp::create(b, load, i);
  });
}

/// `count` terms of one factor of a product, from `at`, in f32.
static SmallVector<Real> loadTerms(ImplicitLocOpBuilder &b, Value factor,
                                   AffineMap map, SmallVector<Value> at,
                                   int64_t count) {
  SmallVector<Real> terms;
  if (isRun(b, factor, map, 2, count)) {
    for (Value term : loadRun(b, factor, map, at, count))
      terms.emplace_back(b, term);
    return terms;
  }
  Int first(b, at.back());
  for (int64_t i = 0; i < count; ++i) {
    at.back() = first + i;
    terms.emplace_back(
        b, memref::LoadOp::create(b, factor,
                                  applyPermutationMap(map, ArrayRef(at))));
  }
  return terms;
}

static Value loadExtra(ImplicitLocOpBuilder &b, const Extra &extra,
                       SmallVector<Value> at) {
  if (!extra.isProduct())
    return memref::LoadOp::create(
        b, extra.values.front(),
        applyPermutationMap(extra.maps.front(), ArrayRef(at)));
  int64_t length = extra.getLength(), count = std::gcd(length, 8);
  at.emplace_back();
  auto addTerms = [&](Value first, Value sofar) -> Value {
    at.back() = first;
    Real sum(b, sofar);
    SmallVector<Real> left =
        loadTerms(b, extra.values[0], extra.maps[0], at, count);
    for (auto [one, other] : llvm::zip(
             left, loadTerms(b, extra.values[1], extra.maps[1], at, count)))
      sum = one.fma(Value(other), Value(sum));
    return sum;
  };
  // Without a loop, all rows share the loads of a column's factors.
  constexpr int64_t kMaxUnrolled = 16;
  Value sum = Real::constant(b, 0);
  if (length <= kMaxUnrolled) {
    for (int64_t first = 0; first < length; first += count)
      sum = addTerms(Int::index(b, first), sum);
    return sum;
  }
  auto loop = scf::ForOp::create(b, Int::index(b, 0), Int::index(b, length),
                                 Int::index(b, count), sum);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(
      b, addTerms(loop.getInductionVar(), loop.getRegionIterArg(0)));
  return loop.getResult(0);
}

void quant_opt::emitEpilogue(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                             ReduceOp reduce, MemRefType whole, Int shift) {
  Value output = matmul.getInit();
  Block *block = b.createBlock(
      &reduce.getEpilogue(), {},
      {b.getI32Type(), b.getI32Type(), VectorType::get(2, b.getF32Type())},
      SmallVector<Location>(3, b.getLoc()));
  Int rows = Int(b, b.createOrFold<memref::DimOp>(output, 0)).toI32();
  Int columns = Int(b, b.createOrFold<memref::DimOp>(output, 1)).toI32();
  // As an unsigned number, a row before the tile is past its end.
  Int row = Int(b, block->getArgument(0)) - shift;
  Int column = Int(b, block->getArgument(1)) / matmul.getSums();
  int64_t count = 2 / matmul.getSums();

  // Loads are clamped rather than masked, so rows can share them.
  Value ownRow = row.min(rows - 1).toIndex();
  Real unit = Real::constant(
      b,
      std::ldexp(1.0, matmul.hasPanels() ? 0 : getSumUnit(matmul.getRecord())));
  if (matmul.getInputScales() && !matmul.hasGroupScales())
    unit = unit * Value(memref::LoadOp::create(b, matmul.getInputScales(),
                                               {ownRow, Int::index(b, 0)}));
  SmallVector<SmallVector<Value>> extras;
  for (const Extra &extra : matmul.getExtraArguments()) {
    SmallVector<Value> &own = extras.emplace_back();
    if (count == 2 && !extra.isProduct() &&
        isRun(b, extra.values.front(), extra.maps.front(), 1, count))
      own = loadRun(b, extra.values.front(), extra.maps.front(),
                    {ownRow, column.min(columns - 2).toIndex()}, count);
    for (int64_t e = std::ssize(own); e < count; ++e)
      own.push_back(loadExtra(
          b, extra, {ownRow, (column + e).min(columns - 1).toIndex()}));
  }
  SmallVector<Value> results;
  for (int64_t e = 0; e < count; ++e) {
    SmallVector<Value> arguments;
    for (int64_t i = 0; i < matmul.getSums(); ++i)
      arguments.push_back(
          Real(b, vector::ExtractOp::create(b, block->getArgument(2), e + i)) *
          Value(unit));
    for (ArrayRef<Value> own : extras)
      arguments.push_back(own[e]);
    results.push_back(matmul.inlineEpilogue(b, arguments));
  }

  bool isPaired = count == 2 && whole.getLayout().isIdentity() &&
                  whole.getDimSize(1) % 2 == 0 &&
                  whole.getElementTypeBitWidth() >= 8;
  int64_t run = isPaired ? 2 : 1;
  auto type = VectorType::get(run, whole.getElementType());
  for (int64_t e = 0; e < count; e += run) {
    Int isInside = (row < rows) & (column + e < columns);
    SmallVector<Value> at = {row.toIndex(), (column + e).toIndex()};
    auto getRun = [&] {
      return vector::FromElementsOp::create(b, type,
                                            ArrayRef(results).slice(e, run));
    };
    if (StoreIfOp::canStore(type))
      StoreIfOp::create(b, isInside, getRun(), output, at);
    else
      emitIf(b, isInside, [&] {
        if (isPaired)
          vector::StoreOp::create(b, getRun(), output, at)
              .setAlignment(whole.getElementTypeBitWidth() / 4);
        else
          memref::StoreOp::create(b, results[e], output, at);
      });
  }
}
