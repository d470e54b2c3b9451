//===- Quantization.cpp - MXFP4's activations into quantize ---------------===//
//
//   amax = max over a block of |x|
//   scales = truncf(amax / 4) to f8E8M0FNU
//   codes = scaling_truncf(x, amax / 4) to f4E2M1FN
//
//===----------------------------------------------------------------------===//

#include "Matrix.h"
#include "Patterns.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;
using namespace quant_opt::raising;
using linalg::LinalgOp;

/// The scalar whose maximum `op` takes over its loops, or null.
static Value getMaximized(LinalgOp op) {
  Value sofar = op.getRegionOutputArgs().front();
  auto maximum = op.getBlock()
                     ->getTerminator()
                     ->getOperand(0)
                     .getDefiningOp<arith::MaximumFOp>();
  if (!maximum || !sofar.hasOneUse() || *sofar.user_begin() != maximum)
    return nullptr;
  return maximum.getLhs() == sofar ? maximum.getRhs() : maximum.getLhs();
}

static bool isExponent(Type type) {
  return type.isInteger(8) || isa<Float8E8M0FNUType>(type);
}

/// The `amax` of which `scale`, once cut to a power of two, is a quarter.
static Value getQuartered(Value scale) {
  Operation *op = scale.getDefiningOp();
  auto rounding = dyn_cast_if_present<arith::TruncFOp>(op);
  if (isa_and_present<arith::ExtFOp>(op) ||
      (isa_and_present<arith::BitcastOp>(op) && isExponent(scale.getType()) &&
       isExponent(op->getOperand(0).getType())) ||
      (rounding && !rounding.getRoundingmode() && isExponent(scale.getType())))
    return getQuartered(op->getOperand(0));
  // In f16, a small quotient would round.
  APFloat constant(0.0);
  if (!isa_and_present<arith::DivFOp, arith::MulFOp>(op) ||
      scale.getType().isF16() ||
      !matchPattern(op->getOperand(1), m_ConstantFloat(&constant)) ||
      !constant.isExactlyValue(isa<arith::DivFOp>(op) ? 4 : 0.25))
    return nullptr;
  return skipWidening(op->getOperand(0));
}

static Value getAbsOperand(Value formula) {
  auto magnitude =
      formula ? skipWidening(formula).getDefiningOp<math::AbsFOp>() : nullptr;
  return magnitude ? skipWidening(magnitude.getOperand()) : nullptr;
}

namespace {

/// A reduction whose last loop runs through a block.
struct Maxima {
  LinalgOp op;
  Value maximized;
  Loops outer;
  unsigned inner;
  int64_t block;

  /// Whether `result` holds, in row-major order, the codes or the scales.
  bool gives(Value result, bool codes) const;
};

} // namespace

bool Maxima::gives(Value result, bool codes) const {
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type || !(codes ? isa<Float4E2M1FNType>(type.getElementType())
                       : isExponent(type.getElementType())))
    return false;
  Tracer tracer(op->getLoc(), type.getShape());
  Value formula = tracer.trace(result, tracer.getLoops());
  auto scaling = formula.getDefiningOp<arith::ScalingTruncFOp>();
  if (codes && (!scaling || scaling.getRoundingmode().value_or(
                                arith::RoundingMode::to_nearest_even) !=
                                arith::RoundingMode::to_nearest_even))
    return false;
  Value amax = getQuartered(codes ? scaling.getScale() : formula);
  const Read *read = amax ? tracer.getRead(amax) : nullptr;
  auto index = tracer.divide(flatten(tracer.getLoops()), codes ? block : 1);
  if (!read || read->source != op->getResult(0) || !index ||
      !read->follows(index->first))
    return false;
  if (!codes)
    return true;

  Point at(outer.size() + 1);
  for (auto [loop, own] : llvm::zip(outer, read->at))
    at[loop] = own;
  at[inner] = index->second;
  Value x = getAbsOperand(tracer.trace(op, maximized, at));
  return x && countValues(index->second) == block &&
         tracer.areEqual(x, skipWidening(scaling.getIn()));
}

/// The `quantize` of what `maxima` reduces, as rows of all its last blocks.
static QuantizeOp buildQuantize(Tracer &tracer, const Maxima &maxima, Value x) {
  ImplicitLocOpBuilder b(maxima.op->getLoc(), maxima.op);
  Loops rows = maxima.outer, columns = {maxima.inner};
  if (rows.size() > 1 && ShapedType::isStatic(tracer.getSizes()[rows.back()]))
    columns.insert(columns.begin(), rows.pop_back_val());
  SmallVector<OpFoldResult> extents = getExtents(b, maxima.op);
  Value input = Matrix{&tracer, {rows, columns}, extents}.materialize(
      b, x,
      x.getType().getIntOrFloatBitWidth() == 16 ? x.getType() : b.getF32Type());

  auto exponent = b.getType<Float8E8M0FNUType>();
  auto format = FormatAttr::get(b.getContext(), b.getType<Float4E2M1FNType>(),
                                PackingAttr::get(b.getContext(), 1, {}),
                                {1, maxima.block}, exponent, nullptr, 0,
                                nullptr, Groups::None, Global::None);
  auto getType = [&](int64_t each, Type element) {
    ArrayRef<int64_t> shape = cast<ShapedType>(input.getType()).getShape();
    return RankedTensorType::get({shape[0], countBlocks(shape[1], each)},
                                 element);
  };
  return QuantizeOp::create(b, getType(2, b.getI8Type()),
                            getType(maxima.block, exponent), /*zeros=*/Type(),
                            input, /*global=*/nullptr, format, Ties::Even,
                            /*round_scales_up=*/false, /*min_scale=*/nullptr);
}

/// The results of linalg ops that follow from `op` with no other reduction.
static SmallVector<Value> findFollowers(LinalgOp op) {
  SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers())
      if (auto next = dyn_cast<LinalgOp>(user);
          user->getBlock() == op->getBlock() &&
          !isa<tensor::DimOp, MatmulOp>(user) &&
          (!next || next.getNumReductionLoops() == 0))
        reached.insert(user);
  SmallVector<Value> results;
  for (Operation *later : llvm::drop_begin(reached))
    if (isa<LinalgOp>(later))
      llvm::append_range(results, later->getResults());
  return results;
}

void raising::raiseQuantization(Replacer &replacer, LinalgOp op) {
  AffineMap map = op.getIndexingMapsArray().back();
  if (op->getNumResults() != 1 || op.getNumReductionLoops() != 1 ||
      !map.isProjectedPermutation() ||
      map.getNumResults() != op.getNumParallelLoops() || !getMaximized(op))
    return;
  Tracer tracer(op.getLoc(), getLoopSizes(op));
  Loops reductions;
  op.getReductionDims(reductions);
  Maxima maxima = {op,
                   getMaximized(op),
                   {},
                   reductions[0],
                   tracer.getSizes()[reductions[0]]};
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    maxima.outer.push_back(map.getDimPosition(dim));
  Point loops = tracer.getLoops();
  APFloat start(0.0);
  if (maxima.block < 2 || llvm::is_contained(tracer.getSizes(), 0) ||
      !matchPattern(tracer.trace(op.getDpsInits().front(), project(map, loops)),
                    m_ConstantFloat(&start)) ||
      start.isNaN() || !(start.isZero() || start.isNegative()))
    return;

  SmallVector<Value> codes, scales;
  for (Value result : findFollowers(op))
    if (maxima.gives(result, /*codes=*/true))
      codes.push_back(result);
    else if (maxima.gives(result, /*codes=*/false))
      scales.push_back(result);
  if (codes.empty())
    return;

  // The magnitudes may be a tensor of their own.
  Value x = getAbsOperand(
      tracer.trace(op, maxima.maximized, loops, Tracer::Depth::Views));
  if (!x)
    x = getAbsOperand(tracer.trace(op, maxima.maximized, loops));
  if (!x || x.getType().isF64())
    return;
  QuantizeOp quantize = buildQuantize(tracer, maxima, x);
  auto replace = [&](Value old,
                     function_ref<Value(ImplicitLocOpBuilder &)> make) {
    ImplicitLocOpBuilder b(old.getLoc(), old.getDefiningOp());
    replacer.replace(old, b.createOrFold<arith::BitcastOp>(
                              old.getType(), reshapeLike(b, make(b), old)));
  };
  for (Value old : scales)
    replace(old, [&](auto &) { return quantize.getScales(); });
  for (Value old : codes)
    replace(old, [&](auto &b) -> Value {
      return UnpackOp::create(
          b, quantize.getInput().getType().clone(b.getIntegerType(4)),
          quantize.getCodes(), 4, quantize.getFormat().getPacking());
    });
}
