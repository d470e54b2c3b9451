//===- Vectorize.cpp - Iterations of a loop as lanes ----------------------===//

#include "Contraction.h"
#include "quant-opt/Cpu/Passes.h"
#include "quant-opt/Support/Int.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numeric>
#include <valarray>

namespace quant_opt::cpu {
#define GEN_PASS_DEF_VECTORIZEPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::cpu;

/// Constants past this are not followed, so that no product overflows.
constexpr int64_t kMaxFactor = 1 << 30;
/// Lanes whose elements lie within so many take one load and a shuffle.
constexpr int64_t kMaxSpan = 8 * kLanes;

namespace {

/// What is known of an index.
struct Facts {
  int64_t multipleOf = 1;
  /// It lies between 0 and this, unless this is infinite.
  double limit = INFINITY;
};

/// By how much each lane's index exceeds the first lane's.
using Offsets = std::valarray<int64_t>;

/// Emits a loop's body for several iterations. Each value is either an index
/// with constant `Offsets`, the same in all lanes, or a vector.
class Widener {
public:
  Widener(ImplicitLocOpBuilder &b, scf::ParallelOp from, scf::ParallelOp to)
      : b(b) {
    firsts.map(from.getInductionVars(), to.getInductionVars());
    std::iota(std::begin(consecutive), std::end(consecutive), 0);
    offsets.try_emplace(from.getInductionVars().back(), consecutive);
  }

  LogicalResult widen(Operation *op);

private:
  bool isUniform(Value value) {
    return !offsets.contains(value) && !vectors.contains(value);
  }
  Offsets getOffsets(Value index) {
    return offsets.lookup_or(index, Offsets(kLanes));
  }
  Value getVector(Value value);
  SmallVector<Value> getFirsts(ValueRange values);

  std::optional<Offsets> followIndex(Operation *op);
  std::optional<Offsets> locate(MemRefType type, ValueRange indices);
  Value gather(memref::LoadOp load);
  Value widenLoad(memref::LoadOp load);
  LogicalResult widenStore(memref::StoreOp store);

  ImplicitLocOpBuilder &b;
  Offsets consecutive = Offsets(kLanes);
  /// The first lane of each value that is not a vector.
  IRMapping firsts;
  DenseMap<Value, Offsets> offsets;
  DenseMap<Value, Value> vectors;
};

} // namespace

static std::optional<int64_t> getFactor(OpFoldResult value) {
  std::optional<int64_t> known = getConstantIntValue(value);
  return known && *known > 0 && *known <= kMaxFactor ? known : std::nullopt;
}

static Facts analyzeCounter(BlockArgument counter) {
  auto loop = dyn_cast<LoopLikeOpInterface>(counter.getOwner()->getParentOp());
  if (!loop || !loop.getLoopInductionVars() || !loop.getLoopSteps())
    return {};
  for (auto [own, first, step] :
       llvm::zip(*loop.getLoopInductionVars(), *loop.getLoopLowerBounds(),
                 *loop.getLoopSteps()))
    if (own == counter && isZeroInteger(first) && getFactor(step))
      return {*getFactor(step), 0x1p40};
  return {};
}

static Facts analyze(Value index, int depth = 12) {
  if (std::optional<int64_t> known = getConstantIntValue(index)) {
    if (*known < -kMaxFactor || *known > kMaxFactor)
      return {};
    return {std::abs(*known),
            *known < 0 ? INFINITY : static_cast<double>(*known)};
  }
  Operation *op = index.getDefiningOp();
  if (!op)
    return analyzeCounter(cast<BlockArgument>(index));
  if (depth == 0 || op->getNumOperands() != 2)
    return {};
  Facts left = analyze(op->getOperand(0), depth - 1),
        right = analyze(op->getOperand(1), depth - 1);
  int64_t common = std::gcd(left.multipleOf, right.multipleOf);
  if (isa<arith::AddIOp>(op))
    return {common, left.limit + right.limit};
  if (isa<arith::SubIOp, arith::MinSIOp, arith::MinUIOp>(op))
    return {common};
  if (int64_t product = left.multipleOf * right.multipleOf;
      isa<arith::MulIOp>(op) && product <= kMaxFactor)
    return {product, left.limit * right.limit};
  std::optional<int64_t> divisor = getFactor(op->getOperand(1));
  if (!divisor || !(left.limit < 0x1p62))
    return {};
  if (isa<arith::RemUIOp>(op))
    return {common, right.limit};
  if (isa<arith::DivUIOp>(op))
    return {common == *divisor ? left.multipleOf / common : 1,
            left.limit / right.limit};
  return {};
}

static VectorType getVectorType(Type element) {
  return VectorType::get(kLanes, element);
}

/// In memory, a vector of narrower elements would be packed.
static bool hasWholeBytes(MemRefType type) {
  Type element = type.getElementType();
  return element.isIntOrFloat() && element.getIntOrFloatBitWidth() >= 8 &&
         llvm::isPowerOf2_32(element.getIntOrFloatBitWidth());
}

static bool hasPlainStrides(MemRefType type) {
  return type.isStrided() && type.isLastDimUnitStride() && hasWholeBytes(type);
}

Value Widener::getVector(Value value) {
  if (Value vector = vectors.lookup(value))
    return vector;
  VectorType type = getVectorType(value.getType());
  Value same =
      b.createOrFold<vector::BroadcastOp>(type, firsts.lookupOrDefault(value));
  if (isUniform(value))
    return same;
  Offsets own = getOffsets(value);
  return arith::AddIOp::create(
      b, same,
      arith::ConstantOp::create(
          b, DenseElementsAttr::get(type, ArrayRef(&own[0], kLanes))));
}

SmallVector<Value> Widener::getFirsts(ValueRange values) {
  return llvm::map_to_vector(
      values, [&](Value value) { return firsts.lookupOrDefault(value); });
}

/// The offsets of the result of `op`, if they are constant.
std::optional<Offsets> Widener::followIndex(Operation *op) {
  if (op->getNumOperands() != 2 ||
      llvm::any_of(op->getOperands(),
                   [&](Value operand) { return vectors.contains(operand); }))
    return std::nullopt;
  Value left = op->getOperand(0), right = op->getOperand(1);
  Offsets own = getOffsets(left);
  if (own.max() > kMaxFactor)
    return std::nullopt;
  if (isa<arith::AddIOp>(op))
    return own + getOffsets(right);
  if (isa<arith::SubIOp>(op) && isUniform(right))
    return own;
  std::optional<int64_t> factor = getFactor(right);
  if (!factor)
    return std::nullopt;
  if (isa<arith::MulIOp>(op))
    return own * *factor;
  if (!isa<arith::DivUIOp, arith::RemUIOp>(op))
    return std::nullopt;
  // The first lane's remainder is at least `gap` short of the divisor, so
  // offsets below that cannot carry into the quotient.
  Facts first = analyze(firsts.lookup(left));
  int64_t gap = std::gcd(first.multipleOf, *factor);
  Offsets remainders = own % *factor;
  if (!(first.limit < 0x1p62) || remainders.max() >= gap)
    return std::nullopt;
  return isa<arith::DivUIOp>(op) ? Offsets(own / *factor) : remainders;
}

/// How many elements each lane's lies after the first's, if that is constant.
std::optional<Offsets> Widener::locate(MemRefType type, ValueRange indices) {
  Offsets total(kLanes);
  for (auto [index, stride] :
       llvm::zip(indices, type.getStridesAndOffset().first)) {
    if (isUniform(index))
      continue;
    if (vectors.contains(index) || stride < 0 || stride > kMaxSpan)
      return std::nullopt;
    total += getOffsets(index) * stride;
  }
  return total;
}

Value Widener::gather(memref::LoadOp load) {
  MemRefType type = load.getMemRefType();
  auto splat = [&](TypedAttr value) -> Value {
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(getVectorType(value.getType()), value));
  };
  SmallVector<Value> start;
  Int places(b, splat(b.getIndexAttr(0)));
  for (auto [index, stride] :
       llvm::zip(load.getIndices(), type.getStridesAndOffset().first)) {
    if (isUniform(index)) {
      start.push_back(firsts.lookupOrDefault(index));
      continue;
    }
    if (ShapedType::isDynamic(stride))
      return nullptr;
    start.push_back(Int::index(b, 0));
    places = places +
             Value(Int(b, getVector(index)) * splat(b.getIndexAttr(stride)));
  }
  return vector::GatherOp::create(
      b, getVectorType(load.getType()), load.getMemRef(), start, places,
      splat(b.getBoolAttr(true)), splat(b.getZeroAttr(load.getType())));
}

Value Widener::widenLoad(memref::LoadOp load) {
  if (!hasPlainStrides(load.getMemRefType()))
    return nullptr;
  std::optional<Offsets> places =
      locate(load.getMemRefType(), load.getIndices());
  if (!places || places->max() >= kMaxSpan)
    return gather(load);
  Value span = vector::LoadOp::create(
      b, VectorType::get(places->max() + 1, load.getType()), load.getMemRef(),
      getFirsts(load.getIndices()));
  return b.createOrFold<vector::ShuffleOp>(span, span,
                                           ArrayRef(&(*places)[0], kLanes));
}

LogicalResult Widener::widenStore(memref::StoreOp store) {
  if (!hasPlainStrides(store.getMemRefType()))
    return failure();
  std::optional<Offsets> places =
      locate(store.getMemRefType(), store.getIndices());
  if (!places || !llvm::equal(*places, consecutive))
    return failure();
  vector::StoreOp::create(b, getVector(store.getValue()), store.getMemRef(),
                          getFirsts(store.getIndices()));
  return success();
}

LogicalResult Widener::widen(Operation *op) {
  b.setLoc(op->getLoc());
  // Neither a buffer nor a vector can differ between lanes.
  if (op->getNumRegions() != 0 ||
      !llvm::all_of(op->getResultTypes(),
                    [](Type type) { return type.isIntOrIndexOrFloat(); }))
    return failure();
  if (auto store = dyn_cast<memref::StoreOp>(op))
    return widenStore(store);
  if (!isMemoryEffectFree(op) && !isa<memref::LoadOp, cf::AssertOp>(op))
    return failure();
  if (llvm::all_of(op->getOperands(),
                   [&](Value operand) { return isUniform(operand); })) {
    b.clone(*op, firsts);
    // On x86, a load of a single f16 waits for its register's earlier value.
    if (auto load = dyn_cast<memref::LoadOp>(op);
        load && load.getType().isF16())
      vectors.try_emplace(load, getVector(load));
    return success();
  }
  if (auto check = dyn_cast<cf::AssertOp>(op)) {
    Value all = vector::ReductionOp::create(b, vector::CombiningKind::AND,
                                            getVector(check.getArg()));
    cf::AssertOp::create(b, all, check.getMsg());
    return success();
  }
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return success((vectors[load] = widenLoad(load)) != nullptr);
  if (std::optional<Offsets> result = followIndex(op)) {
    b.clone(*op, firsts);
    if (result->max() != 0)
      offsets.try_emplace(op->getResult(0), *result);
    return success();
  }
  // LLVM's `powi` takes one exponent for all lanes.
  if (!OpTrait::hasElementwiseMappableTraits(op) || isa<math::FPowIOp>(op))
    return failure();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, getVector(operand));
  for (auto [result, wide] :
       llvm::zip(op->getResults(), b.clone(*op, operands)->getResults())) {
    wide.setType(getVectorType(result.getType()));
    vectors[result] = wide;
  }
  return success();
}

static void vectorize(scf::ParallelOp loop) {
  unsigned last = loop.getNumLoops() - 1;
  Value count = loop.getUpperBound()[last];
  if (loop.getNumResults() != 0 || !isZeroInteger(loop.getLowerBound()[last]) ||
      !isOneInteger(loop.getStep()[last]) ||
      getConstantIntValue(count).value_or(kLanes) < kLanes)
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  IRRewriter rewriter(b);
  bool isWhole = analyze(count).multipleOf % kLanes == 0;
  SmallVector<Value> ends(loop.getUpperBound()), steps(loop.getStep());
  ends[last] = isWhole ? count : Int(b, count) & -kLanes;
  steps[last] = Int::index(b, kLanes);
  auto wide = scf::ParallelOp::create(b, loop.getLowerBound(), ends, steps);

  b.setInsertionPointToStart(wide.getBody());
  Widener widener(b, loop, wide);
  for (Operation &op : loop.getBody()->without_terminator())
    if (failed(widener.widen(&op)))
      return rewriter.eraseOp(wide);
  if (isWhole)
    return rewriter.eraseOp(loop);
  // A negative count must not start the rest below 0.
  b.setInsertionPoint(loop);
  Value rest = b.createOrFold<arith::MaxSIOp>(ends[last], Int::index(b, 0));
  rewriter.modifyOpInPlace(
      loop, [&] { loop.getLowerBoundMutable()[last].set(rest); });
}

namespace {
struct Vectorize : cpu::impl::VectorizePassBase<Vectorize> {
  void runOnOperation() override { getOperation().walk(vectorize); }
};
} // namespace
