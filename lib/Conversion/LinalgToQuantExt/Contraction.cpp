//===- Contraction.cpp - Sums of products into matmuls --------------------===//

#include "Decoding.h"
#include "Patterns.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::raising;
using linalg::LinalgOp;

/// Each weight of a batch gets a matmul of its own.
static constexpr int64_t kMaxBatch = 64;

/// The two scalars whose product `op`'s body adds to its result, or none.
static SmallVector<Value, 2> getFactors(LinalgOp op) {
  Value sofar = op.getRegionOutputArgs().front();
  Operation *sum =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!sofar.hasOneUse() || *sofar.user_begin() != sum)
    return {};
  if (auto fused = dyn_cast<math::FmaOp>(sum); fused && fused.getC() == sofar)
    return {fused.getA(), fused.getB()};
  if (!isa<arith::AddFOp>(sum))
    return {};
  Value term = sum->getOperand(sum->getOperand(0) == sofar ? 1 : 0);
  if (auto product = skipWidening(term).getDefiningOp<arith::MulFOp>())
    return {product.getLhs(), product.getRhs()};
  return {};
}

namespace {

struct Operand {
  /// In the contraction's body.
  Value scalar;
  Value formula;
  std::optional<Decoding> decoding;
};

class Contraction {
public:
  explicit Contraction(LinalgOp op)
      : op(op), tracer(op.getLoc(), getLoopSizes(op)), b(op.getLoc(), op) {}

  /// Returns the obstacle, if there is one.
  StringRef match();
  void rewrite(Replacer &replacer);

private:
  StringRef matchOperands();
  StringRef matchLoops();
  bool isDynamic(const Loops &loops) const;
  int64_t getGroupLength(const Operand &operand) const;
  Type chooseElement() const;
  Value buildMatmul(ArrayRef<OpFoldResult> extents, ArrayRef<int64_t> fixed);
  Value buildBatch(ArrayRef<OpFoldResult> extents);

  LinalgOp op;
  Tracer tracer;
  ImplicitLocOpBuilder b;
  Operand input, weight;
  /// The result's loops in its order, which the next three divide.
  Loops parallel;
  Loops batch, rows, columns, depth;
};

} // namespace

bool Contraction::isDynamic(const Loops &loops) const {
  return llvm::any_of(loops, [&](unsigned loop) {
    return ShapedType::isDynamic(tracer.getSizes()[loop]);
  });
}

int64_t Contraction::getGroupLength(const Operand &operand) const {
  return Matrix{&tracer, {Loops(), depth}}.getBlock(
      operand.decoding->getParameters())[1];
}

StringRef Contraction::matchOperands() {
  SmallVector<Value, 2> factors = getFactors(op);
  if (factors.empty() || !isPlainFloat(getElementTypeOrSelf(op->getResult(0))))
    return "it is no sum of products in f16, bf16 or f32";
  StringRef reason = "neither factor is made from codes";
  for (auto [operand, scalar] :
       llvm::zip(std::array{&input, &weight}, factors)) {
    Value formula = tracer.trace(op, scalar, tracer.getLoops());
    if (!formula)
      return "its body or its indexing maps are not those of a matmul";
    *operand = {scalar, formula, matchDecoding(tracer, formula, reason)};
  }

  // Of two quantized factors, the weight is the one that has static sizes, or
  // else the result's last dimension.
  auto rate = [&](const Operand &operand) {
    SmallVector<int64_t> strides = tracer.getStrides(operand.formula);
    Loops own = llvm::filter_to_vector(
        parallel, [&](unsigned loop) { return strides[loop] != 0; });
    return std::tuple(operand.decoding.has_value(), !isDynamic(own),
                      !own.empty() && own.back() == parallel.back());
  };
  if (rate(input) > rate(weight))
    std::swap(input, weight);
  return weight.decoding ? StringRef() : reason;
}

StringRef Contraction::matchLoops() {
  SmallVector<int64_t> ofInput = tracer.getStrides(input.formula),
                       ofWeight = tracer.getStrides(weight.formula);
  for (unsigned loop : parallel) {
    // A unit loop goes with its neighbour, which keeps the result in order.
    bool isColumn =
        tracer.getSizes()[loop] == 1 ? !columns.empty() : ofWeight[loop] != 0;
    (!isColumn ? rows : ofInput[loop] != 0 ? batch : columns).push_back(loop);
  }
  op.getReductionDims(depth);
  if (isDynamic(batch) || isDynamic(columns) || isDynamic(depth))
    return "its weight has a dynamic size";
  if (countValues(Matrix{&tracer, {batch}}.getIndex(0)) > kMaxBatch)
    return "it has a batch of more than 64 weights";

  // The terms may be summed in any order. The best has the longest groups, and
  // then leaves the input where it is.
  Value view = skipWidening(
      tracer.trace(op, input.scalar, tracer.getLoops(), Tracer::Depth::Views));
  auto rate = [&] {
    return std::pair(getGroupLength(weight),
                     Matrix{&tracer, {rows, depth}}.isStored(view));
  };
  Loops best = depth;
  auto bestRating = rate();
  while (depth.size() <= 5 && std::next_permutation(depth.begin(), depth.end()))
    if (rate() > bestRating)
      std::tie(best, bestRating) = std::pair(depth, rate());
  depth = best;
  if (getGroupLength(weight) == 1)
    return "its scale or zero point changes with every term of the sum";
  if (input.decoding && getGroupLength(input) == 1)
    input.decoding.reset();
  if (!input.decoding)
    input.formula = view;
  return {};
}

StringRef Contraction::match() {
  AffineMap map = op.getIndexingMapsArray().back();
  if (op->getNumResults() != 1 || !map.isProjectedPermutation() ||
      map.getNumResults() != op.getNumParallelLoops() ||
      llvm::is_contained(tracer.getSizes(), 0))
    return "it has no single result with an element for each parallel point";
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    parallel.push_back(map.getDimPosition(dim));
  StringRef obstacle = matchOperands();
  return obstacle.empty() ? matchLoops() : obstacle;
}

/// The narrowest type that holds both factors as the host computed them.
Type Contraction::chooseElement() const {
  Type ofInput = skipWidening(input.formula).getType(),
       ofWeight = skipWidening(weight.formula).getType();
  const Decoding &decoding = *weight.decoding;
  // FP4 times an 8-bit scale has 6 significant bits.
  bool isExact =
      isa<Float4E2M1FNType>(decoding.code.formula.getType()) &&
      decoding.outer.size() == 1 && !decoding.outer[0].divides &&
      (isa<Float8E4M3FNType>(decoding.outer[0].formula.getType()) ||
       (isa<Float8E8M0FNUType>(decoding.outer[0].formula.getType()) &&
        ofInput.isBF16()));
  if (isPlainFloat(ofInput) &&
      (ofInput == ofWeight || isExact || !isPlainFloat(ofWeight)))
    return ofInput;
  if (isPlainFloat(ofWeight) && !isPlainFloat(ofInput))
    return ofWeight;
  return Float32Type::get(op->getContext());
}

Value Contraction::buildMatmul(ArrayRef<OpFoldResult> extents,
                               ArrayRef<int64_t> fixed) {
  Type element = chooseElement();
  Matrix left = {&tracer, {rows, depth}, extents, fixed},
         right = {&tracer, {columns, depth}, extents, fixed};
  Value x = input.decoding ? buildDequantize(b, left, *input.decoding, element)
                           : left.materialize(b, input.formula, element);
  bool transposed =
      llvm::none_of(getParts(weight.decoding->code.formula), [&](Value part) {
        return right.transposed().isStored(part) && !right.isStored(part);
      });
  Value w = buildDequantize(b, transposed ? right : right.transposed(),
                            *weight.decoding, element);
  Value init = tensor::EmptyOp::create(
      b, Matrix{&tracer, {rows, columns}, extents}.getSizes(b),
      getElementTypeOrSelf(op->getResult(0)));
  return ext::MatmulOp::create(b, init.getType(), x, w, /*bias=*/nullptr, init,
                               transposed, /*portable=*/false,
                               /*schedule=*/nullptr);
}

/// The results of all matmuls, with a dimension for each loop of the batch, the
/// rows and the columns.
Value Contraction::buildBatch(ArrayRef<OpFoldResult> extents) {
  auto getSizes = [&](auto... lists) {
    return llvm::map_to_vector(llvm::concat<unsigned>(lists...),
                               [&](unsigned loop) { return extents[loop]; });
  };
  SmallVector<OpFoldResult> sizes = getSizes(batch, rows, columns);
  Value all =
      tensor::EmptyOp::create(b, sizes, getElementTypeOrSelf(op->getResult(0)));
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0)),
      strides(sizes.size(), b.getIndexAttr(1));
  SmallVector<int64_t> fixed(extents.size());
  int64_t count = countValues(Matrix{&tracer, {batch}}.getIndex(0));
  for (int64_t number = 0; number < count; ++number) {
    int64_t rest = number;
    for (auto [dim, loop] : llvm::enumerate(batch)) {
      fixed[loop] = rest % tracer.getSizes()[loop];
      rest /= tracer.getSizes()[loop];
      offsets[dim] = b.getIndexAttr(fixed[loop]);
      sizes[dim] = b.getIndexAttr(1);
    }
    Value one =
        reshape(b, buildMatmul(extents, fixed), getSizes(rows, columns));
    all = tensor::InsertSliceOp::create(b, one, all, offsets, sizes, strides);
  }
  return all;
}

void Contraction::rewrite(Replacer &replacer) {
  SmallVector<OpFoldResult> extents = getExtents(b, op);
  auto order = llvm::to_vector(llvm::concat<unsigned>(batch, rows, columns));
  Value flat = batch.empty() ? buildMatmul(extents, {}) : nullptr;
  Value product =
      !flat ? buildBatch(extents)
            : reshape(b, flat, llvm::map_to_vector(order, [&](unsigned loop) {
                        return extents[loop];
                      }));

  Value init = op.getDpsInits().front(), result = product;
  Point at = project(op.getIndexingMapsArray().back(), tracer.getLoops());
  bool startsAtZero = matchPattern(tracer.trace(init, at), m_AnyZeroFloat());
  if (!startsAtZero || order != parallel) {
    AffineMap each = b.getMultiDimIdentityMap(order.size());
    AffineMap own = each.getSubMap(
        llvm::map_to_vector(order, [&](unsigned loop) -> unsigned {
          return llvm::find(parallel, loop) - parallel.begin();
        }));
    SmallVector<Value> terms = {product};
    if (!startsAtZero)
      terms.push_back(init);
    SmallVector<AffineMap> maps(terms.size() + 1, each);
    maps[0] = own;
    Value empty = tensor::EmptyOp::create(
        b, cast<RankedTensorType>(init.getType()), getDynamicSizes(b, init));
    result = buildGeneric(
        b, terms, empty, maps, [&](auto &b, ValueRange elements) -> Value {
          if (startsAtZero)
            return elements[0];
          return arith::AddFOp::create(b, elements[0], elements[1]);
        });
  }
  replacer.replace(op->getResult(0),
                   b.createOrFold<tensor::CastOp>(init.getType(), result));
  if (flat && flat != product)
    flattenUsers(replacer, product, flat, rows.size());
}

StringRef raising::raiseContraction(Replacer &replacer, LinalgOp op) {
  Contraction contraction(op);
  StringRef obstacle = contraction.match();
  if (obstacle.empty())
    contraction.rewrite(replacer);
  return obstacle;
}
