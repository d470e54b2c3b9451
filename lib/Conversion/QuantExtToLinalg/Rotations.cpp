//===- Rotations.cpp - Givens and Hadamard rotations ----------------------===//

#include "Definitions.h"
#include "quant-opt/Dialect/QuantExt/IR/Hadamard.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// `result[r, c]` is where channel `c` stands among its group's pairs in round
/// `r`.
static Value findPlaces(ImplicitLocOpBuilder &b, RotateGivensOp op) {
  int64_t group = op.getGroupAttr().getInt();
  return accumulate(
      b, getEmpty(b, op.getPairs().getType().clone(b.getI32Type())),
      Int::i32(b, 0), b.getIndexAttr(group),
      [&](auto &b, ArrayRef<Int> at, Value sofar) {
        Int channel(b, getElement(b, op.getPairs(),
                                  {at[0], at[1] / group * group + at[2]}));
        return (channel.toIndex().equals(at[1] % group).toI32() * at[2].toI32())
            .max(sofar);
      });
}

Value quant_opt::decompose(ImplicitLocOpBuilder &b, RotateGivensOp op) {
  Type f32 = b.getF32Type();
  int64_t group = op.getGroupAttr().getInt(),
          rounds = op.getPairs().getType().getDimSize(0);
  Value places = findPlaces(b, op);
  Value angles = getEmpty(b, op.getAngles().getType().clone(f32));
  Value cosines =
      tabulate(b, angles, [&](ImplicitLocOpBuilder &b, ArrayRef<Int> at) {
        return Real(b, getElement(b, op.getAngles(), at)).apply<math::CosOp>();
      });
  Value sines =
      tabulate(b, angles, [&](ImplicitLocOpBuilder &b, ArrayRef<Int> at) {
        return Real(b, getElement(b, op.getAngles(), at)).apply<math::SinOp>();
      });

  auto addStep =
      [&](bool isLast,
          function_ref<Real(ImplicitLocOpBuilder &, ArrayRef<Int>)> rule) {
        Type element = isLast ? op.getType().getElementType() : f32;
        return withSegments(
            tabulate(b, getEmpty(b, op.getType().clone(element), op.getInput()),
                     [&](auto &b, ArrayRef<Int> at) {
                       return rule(b, at).to(element);
                     }),
            op.getType().getDimSize(1) / group);
      };
  Value values = addStep(rounds == 0, [&](auto &b, ArrayRef<Int> at) {
    return Real(b, getElement(b, op.getInput(), at)) *
           getElement(b, op.getScales(), {Int::index(b, 0), at[1]});
  });
  for (int64_t r = 0; r < rounds; ++r)
    values = addStep(r + 1 == rounds, [&](auto &b, ArrayRef<Int> at) {
      Int round = Int::index(b, r), first = at[1] / group * group;
      Int place = Int(b, getElement(b, places, {round, at[1]})).toIndex();
      Int partner =
          Int(b, getElement(b, op.getPairs(), {round, first + (place ^ 1)}))
              .toIndex();
      SmallVector<Int, 2> pair = {round, (first + place) / 2};
      Real sine(b, getElement(b, sines, pair));
      return Real(b, getElement(b, values, at)) * getElement(b, cosines, pair) +
             sine.unless((place & 1).equals(1), -sine) *
                 getElement(b, values, {at[0], first + partner.min(group - 1)});
    });
  return values;
}

namespace {

/// Multiplies by a matrix of signs. Terms are added as a tree, each subtree
/// relative to the sign of its first term. Rows then share most of their sums,
/// and with Sylvester's matrix exactly as a fast transform does.
struct SignedSum {
  ImplicitLocOpBuilder &b;
  ArrayRef<int8_t> matrix;
  int64_t order;
  Int row;
  function_ref<Real(int64_t)> getTerm;

  /// `value`, negated if `isNegative` holds for the row.
  Real applySign(Real value,
                 function_ref<bool(const int8_t *)> isNegative) const {
    int64_t mask = 0;
    for (int64_t i = 0; i < order; ++i)
      mask |= int64_t{isNegative(&matrix[i * order])} << i;
    return value.unless((Int::index(b, mask) >> row & 1).equals(1), -value);
  }

  Real add(int64_t first, int64_t count) const {
    if (count == 1)
      return getTerm(first);
    auto half = static_cast<int64_t>(llvm::bit_floor<uint64_t>(count - 1));
    Real left = add(first, half);
    return left +
           applySign(add(first + half, count - half), [&](const int8_t *signs) {
             return signs[first] != signs[first + half];
           });
  }

  Real get() const {
    return applySign(add(0, order),
                     [](const int8_t *signs) { return signs[0] < 0; });
  }
};

} // namespace

static std::vector<int8_t> buildSylvester(int64_t order) {
  std::vector<int8_t> matrix(order * order);
  for (auto [i, sign] : llvm::enumerate(matrix))
    sign = llvm::popcount(i / order & i % order) % 2 == 0 ? 1 : -1;
  return matrix;
}

/// The fewest digits, of at most 32 values each, that a position in a block
/// has. A small last one makes a thread's results one store.
static SmallVector<int64_t> getRadices(int64_t block) {
  SmallVector<int64_t> radices;
  int64_t factor = getHadamardFactor(block);
  if (factor > 1 || block == 1)
    radices.push_back(factor);
  int64_t bits = llvm::Log2_64(block / factor);
  for (int64_t left = llvm::divideCeilSigned(bits, 5); left > 0; --left) {
    int64_t taken = std::min<int64_t>(5, bits - 3 * (left - 1));
    radices.push_back(int64_t{1} << taken);
    bits -= taken;
  }
  return radices;
}

/// Applies the `order` by `order` matrix down the columns of each block, as a
/// matmul. That leaves blocks of `block / order`.
static Value multiplyByTable(ImplicitLocOpBuilder &b,
                             TypedValue<RankedTensorType> input, int64_t block,
                             int64_t order) {
  Type f32 = b.getF32Type();
  ArrayRef<int64_t> shape = input.getType().getShape();
  auto blocks =
      input.getType().clone({shape[0], shape[1] / block, order, block / order});
  SmallVector<ReassociationIndices> axes = {{0}, {1, 2, 3}};
  std::vector<int8_t> signs = buildHadamard(order);
  Value table = arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get({order, order}, f32),
                                ArrayRef(llvm::to_vector_of<float>(signs))));
  Value zeros = linalg::FillOp::create(b, Value(Real::constant(b, 0)),
                                       getEmpty(b, blocks.clone(f32), input))
                    .getResult(0);
  AffineMap loops = b.getMultiDimIdentityMap(5);
  Value sums = buildGeneric(
      b, {table, tensor::ExpandShapeOp::create(b, blocks, input, axes)}, zeros,
      {loops.getSubMap({2, 4}), loops.getSubMap({0, 1, 4, 3}),
       loops.dropResult(4)},
      [](ImplicitLocOpBuilder &b, ValueRange elements) {
        return Real(b, elements[0]).fma(elements[1], elements[2]);
      });
  return tensor::CollapseShapeOp::create(b, withThreadTile(sums, {1, 1, 4, 4}),
                                         axes);
}

/// Each stage transforms a position's first digit and makes it the last, so all
/// stages have one form, and after the last the order is the natural one again.
Value quant_opt::decompose(ImplicitLocOpBuilder &b, RotateHadamardOp op) {
  // Beyond this, one thread's share of a stage would not fit in registers.
  constexpr int64_t kMaxThreadRadix = 60;
  int64_t block = op.getBlockAttr().getInt();
  double scale = 1 / std::sqrt(static_cast<double>(block));
  Value values = op.getInput();
  if (int64_t factor = getHadamardFactor(block); factor > kMaxThreadRadix) {
    values = multiplyByTable(b, op.getInput(), block, factor);
    block /= factor;
  }
  SmallVector<int64_t> radices = getRadices(block);
  for (auto [stage, radix] : llvm::enumerate(radices)) {
    bool isLast = stage + 1 == radices.size();
    Type element = isLast ? op.getType().getElementType() : b.getF32Type();
    std::vector<int8_t> matrix = llvm::isPowerOf2_64(radix)
                                     ? buildSylvester(radix)
                                     : buildHadamard(radix);
    values = tabulate(
        b, getEmpty(b, op.getType().clone(element), op.getInput()),
        [&](auto &b, ArrayRef<Int> at) {
          Int first = at[1] / block * block + at[1] % block / radix;
          auto getTerm = [&](int64_t digit) {
            return Real(b,
                        getElement(b, values,
                                   {at[0], first + digit * (block / radix)}));
          };
          Real sum = SignedSum{b, matrix, radix, at[1] % radix, getTerm}.get();
          return (isLast ? sum * scale : sum).to(element);
        });
    withSegments(values, op.getType().getDimSize(1) / block);
    withThreadTile(values, {1, radix});
  }
  return values;
}
