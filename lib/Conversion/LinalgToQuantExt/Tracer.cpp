//===- Tracer.cpp - An element, as a formula of stored ones ---------------===//

#include "Tracer.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::raising;
using linalg::LinalgOp;

int64_t raising::countValues(const Digits &index) {
  int64_t count = 1;
  for (Digit digit : index) {
    if (ShapedType::isDynamic(digit.size))
      return digit.size;
    count *= digit.size;
  }
  return count;
}

Digits raising::flatten(ArrayRef<Digits> point) {
  Digits flat;
  for (const Digits &index : point)
    for (Digit digit : index) {
      if (!flat.empty() && flat.back().loop == digit.loop &&
          ShapedType::isStatic(digit.size) &&
          flat.back().stride == digit.stride * digit.size)
        digit.size *= flat.pop_back_val().size;
      flat.push_back(digit);
    }
  return flat;
}

Point raising::project(AffineMap map, const Point &point) {
  Point picked;
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    picked.push_back(point[map.getDimPosition(dim)]);
  return picked;
}

ArrayRef<int64_t> Read::getShape() const {
  auto type =
      constant ? constant.getType() : dyn_cast<ShapedType>(source.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

bool Read::follows(const Digits &index) const {
  return (constant || isa<ShapedType>(source.getType())) &&
         flatten(at) == flatten(index) &&
         llvm::equal(llvm::map_range(at, countValues), getShape());
}

SetVector<Value> raising::getParts(ArrayRef<Value> formulas) {
  SetVector<Value> parts;
  std::function<void(Value)> add = [&](Value value) {
    if (!value || parts.contains(value))
      return;
    if (Operation *op = value.getDefiningOp())
      llvm::for_each(op->getOperands(), add);
    parts.insert(value);
  };
  llvm::for_each(formulas, add);
  return parts;
}

Value raising::skipWidening(Value value) {
  while (auto widening = value.getDefiningOp<arith::ExtFOp>())
    value = widening.getIn();
  return value;
}

SmallVector<int64_t> raising::getLoopSizes(LinalgOp op) {
  SmallVector<int64_t> sizes(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands())
    for (auto [expr, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(expr);
          loop && ShapedType::isStatic(size))
        sizes[loop.getPosition()] = size;
  return sizes;
}

Point Tracer::getLoops() const {
  Point loops(sizes.size());
  for (unsigned loop = 0; loop < sizes.size(); ++loop)
    if (sizes[loop] != 1)
      loops[loop].push_back({loop, 1, sizes[loop]});
  return loops;
}

std::optional<std::pair<Digits, Digits>> Tracer::divide(Digits index,
                                                        int64_t divisor) const {
  Digits low;
  while (divisor != 1 && !index.empty()) {
    Digit digit = index.pop_back_val();
    if (digit.size <= 0 || divisor <= 0)
      return std::nullopt;
    if (divisor % digit.size == 0) {
      low.insert(low.begin(), digit);
      divisor /= digit.size;
      continue;
    }
    // Only the last block of all may be short.
    if (digit.size % divisor != 0 &&
        (!index.empty() || digit.stride * digit.size < sizes[digit.loop]))
      return std::nullopt;
    low.insert(low.begin(),
               {digit.loop, digit.stride, std::min(divisor, digit.size)});
    if (digit.size > divisor)
      index.push_back({digit.loop, digit.stride * divisor,
                       llvm::divideCeilSigned(digit.size, divisor)});
    break;
  }
  return std::pair(index, low);
}

std::optional<Digits> Tracer::apply(AffineExpr expr, const Point &at) const {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return at[loop.getPosition()];
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr == 0 ? std::optional(Digits()) : std::nullopt;
  auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  std::optional<Digits> index = apply(binary.getLHS(), at);
  bool isQuotient = expr.getKind() == AffineExprKind::FloorDiv;
  if (!index || !divisor ||
      (!isQuotient && expr.getKind() != AffineExprKind::Mod))
    return std::nullopt;
  auto parts = divide(*index, divisor.getValue());
  if (!parts)
    return std::nullopt;
  return isQuotient ? parts->first : parts->second;
}

Value Tracer::addRead(Read read, Type type) {
  reads.push_back(std::make_unique<Read>(std::move(read)));
  return block.addArgument(type, b.getLoc());
}

Value Tracer::readConstant(DenseElementsAttr values, const Point &at) {
  if (values.isSplat())
    return arith::ConstantOp::create(b, values.getSplatValue<TypedAttr>());
  return addRead({nullptr, values, at}, values.getElementType());
}

Value Tracer::addOp(Operation *like, ValueRange operands) {
  OperationState state(b.getLoc(), like->getName(), operands,
                       getElementTypeOrSelf(like->getResult(0)),
                       like->getAttrDictionary().getValue());
  Operation *op = b.create(state);
  SmallVector<Value> folded;
  return succeeded(b.tryFold(op, folded)) && !folded.empty() ? folded.front()
                                                             : op->getResult(0);
}

/// Whether a formula can hold a copy of `op`.
static bool isArithmetic(Operation &op) {
  return op.getNumResults() == 1 && op.getNumRegions() == 0 &&
         isMemoryEffectFree(&op) &&
         (isa<arith::ConstantOp>(op) || op.hasTrait<OpTrait::Scalarizable>());
}

Value Tracer::visitBody(LinalgOp op, Value scalar, const Point &at) {
  if (!llvm::all_of(op.getBlock()->without_terminator(), isArithmetic))
    return nullptr;
  DenseMap<Value, Value> formulas;
  std::function<Value(Value)> evaluate = [&](Value value) -> Value {
    if (Value known = formulas.lookup(value))
      return known;
    Value formula;
    if (value.getParentBlock() != op.getBlock()) {
      formula = visit(value, {});
    } else if (auto argument = dyn_cast<BlockArgument>(value)) {
      OpOperand *operand = op.getMatchingOpOperand(argument);
      Point inner;
      for (AffineExpr expr : op.getMatchingIndexingMap(operand).getResults()) {
        std::optional<Digits> index = apply(expr, at);
        if (!index)
          return nullptr;
        inner.push_back(*index);
      }
      formula = visit(operand->get(), inner);
    } else {
      auto operands =
          llvm::map_to_vector(value.getDefiningOp()->getOperands(), evaluate);
      if (llvm::is_contained(operands, nullptr))
        return nullptr;
      formula = addOp(value.getDefiningOp(), operands);
    }
    return formulas[value] = formula;
  };
  return evaluate(scalar);
}

/// The row-major position of `at`, if each index covers its dimension.
static std::optional<Digits> join(ArrayRef<Digits> at,
                                  ArrayRef<int64_t> shape) {
  for (auto [index, size] : llvm::drop_begin(llvm::zip(at, shape), !at.empty()))
    if (countValues(index) != size)
      return std::nullopt;
  return flatten(at);
}

LogicalResult Tracer::split(Digits index, ArrayRef<int64_t> shape,
                            Point &at) const {
  size_t first = at.size();
  at.resize(first + shape.size());
  for (size_t dim = shape.size(); dim-- > 1;) {
    auto parts = divide(index, shape[dim]);
    if (!parts)
      return failure();
    std::tie(index, at[first + dim]) = *parts;
  }
  if (!shape.empty())
    at[first] = index;
  return success();
}

Value Tracer::visitReshape(Operation *op, const Point &at) {
  ArrayRef<int64_t> from = cast<ShapedType>(op->getOperand(0).getType())
                               .getShape(),
                    to =
                        cast<ShapedType>(op->getResult(0).getType()).getShape();
  // How many dimensions of the source become how many of the result.
  SmallVector<std::pair<size_t, size_t>> groups;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    for (const ReassociationIndices &group : expand.getReassociationIndices())
      groups.emplace_back(1, group.size());
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    for (const ReassociationIndices &group : collapse.getReassociationIndices())
      groups.emplace_back(group.size(), 1);
  if (groups.empty())
    groups.emplace_back(from.size(), to.size());

  Point inner;
  size_t done = 0;
  for (auto [sources, results] : groups) {
    std::optional<Digits> index =
        join(ArrayRef(at).slice(done, results), to.slice(done, results));
    if (!index ||
        failed(split(*index, from.slice(inner.size(), sources), inner)))
      return nullptr;
    done += results;
  }
  return visit(op->getOperand(0), inner);
}

/// What `quant.dcast` makes of an element of `tensor`.
Value Tracer::visitQuantized(Value tensor, const Point &at) {
  auto type = cast<quant::QuantizedType>(getElementTypeOrSelf(tensor));
  auto storage = dyn_cast_if_present<IntegerType>(type.getStorageType());
  if (!storage || !storage.isSignless())
    return nullptr;
  DenseElementsAttr scales, zeros;
  auto setLists = [&](ArrayRef<double> scaleList, ArrayRef<int64_t> zeroList) {
    auto list = RankedTensorType::get(static_cast<int64_t>(scaleList.size()),
                                      type.getExpressedType());
    scales = DenseElementsAttr::get(
        list, llvm::map_to_vector(scaleList, [&](double scale) -> Attribute {
          return b.getFloatAttr(list.getElementType(), scale);
        }));
    zeros = DenseElementsAttr::get(
        list.clone(storage), llvm::map_to_vector(zeroList, [&](int64_t zero) {
          return APInt(64, zero).trunc(storage.getWidth());
        }));
  };
  Point blockAt(1);
  if (auto whole = dyn_cast<quant::UniformQuantizedType>(type)) {
    setLists(whole.getScale(), whole.getZeroPoint());
  } else if (auto axis = dyn_cast<quant::UniformQuantizedPerAxisType>(type)) {
    setLists(axis.getScales(), axis.getZeroPoints());
    blockAt[0] = at[axis.getQuantizedDimension()];
  } else if (auto blocks =
                 dyn_cast<quant::UniformQuantizedSubChannelType>(type)) {
    scales = blocks.getScales();
    zeros = blocks.getZeroPoints();
    blockAt.assign(at.size(), {});
    for (auto [dim, size] : blocks.getBlockSizeInfo()) {
      auto parts = divide(at[dim], size);
      if (!parts)
        return nullptr;
      blockAt[dim] = parts->first;
    }
  } else {
    return nullptr;
  }

  auto toFloat = [&](Value code) {
    return type.isSigned()
               ? b.createOrFold<arith::SIToFPOp>(type.getExpressedType(), code)
               : b.createOrFold<arith::UIToFPOp>(type.getExpressedType(), code);
  };
  auto stored = tensor.getDefiningOp<quant::StorageCastOp>();
  Value code = toFloat(stored ? visit(stored.getInput(), at)
                              : addRead({tensor, nullptr, at}, storage));
  Value centered =
      arith::SubFOp::create(b, code, toFloat(readConstant(zeros, blockAt)));
  return arith::MulFOp::create(b, centered, readConstant(scales, blockAt));
}

Value Tracer::visitProducer(OpResult result, const Point &at) {
  Operation *op = result.getOwner();
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>))
    return nullptr;
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
          op))
    return visitReshape(op, at);
  if (isa<tensor::CastOp>(op))
    return visit(op->getOperand(0), at);

  auto isAllowed = [&](Operation &step) {
    return depth == Depth::Arithmetic || isa<arith::ExtFOp>(step);
  };
  if (auto generic = dyn_cast<LinalgOp>(op)) {
    AffineMap map = generic.getIndexingMapMatchingResult(result);
    if (!generic.hasPureTensorSemantics() || !map.isPermutation() ||
        !llvm::all_of(generic.getBlock()->without_terminator(), isAllowed))
      return nullptr;
    return visitBody(generic,
                     generic.getBlock()->getTerminator()->getOperand(
                         result.getResultNumber()),
                     project(inversePermutation(map), at));
  }
  if (!isAllowed(*op))
    return nullptr;
  if (isa<quant::DequantizeCastOp>(op))
    return visitQuantized(op->getOperand(0), at);
  if (!isArithmetic(*op) || op->getNumOperands() == 0)
    return nullptr;
  return addOp(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                 return visit(operand, at);
               }));
}

/// Whether `value` is a matmul's result, or is made from one by `steps` ops at
/// most, none of which reduces or gives codes.
static bool followsProduct(Value value, int steps) {
  Operation *op = value.getDefiningOp();
  auto type = dyn_cast<TensorType>(value.getType());
  if (!op || !type || !type.getElementType().isFloat() ||
      type.getElementTypeBitWidth() <= 8)
    return false;
  auto generic = dyn_cast<LinalgOp>(op);
  if (isa<ext::MatmulOp>(op) ||
      (generic && generic.getNumReductionLoops() != 0))
    return !generic || generic.getNumDpsInputs() > 1;
  return steps > 0 && llvm::any_of(op->getOperands(), [&](Value operand) {
           return followsProduct(operand, steps - 1);
         });
}

/// Whether `value` is an activation that several ops read. A formula that
/// looked behind a model's residual stream would add up all its layers again.
static bool isSharedActivation(Value value) {
  constexpr int kSteps = 6;
  return !llvm::all_equal(llvm::make_filter_range(
             value.getUsers(), std::not_fn(llvm::IsaPred<tensor::DimOp>))) &&
         followsProduct(value, kSteps);
}

Value Tracer::visit(Value value, const Point &at) {
  bool isTensor = isa<TensorType>(value.getType());
  if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
    if (!isTensor)
      return arith::ConstantOp::create(b, constant.getValue());
    if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
      return readConstant(splat, at);
  }
  if (!isTensor)
    return addRead({value, nullptr, {}}, value.getType());
  if (auto result = dyn_cast<OpResult>(value);
      result && producersLeft-- > 0 &&
      (depth == Depth::Views || !isSharedActivation(value)))
    if (Value formula = visitProducer(result, at))
      return formula;
  return addRead({value, nullptr, at}, getElementTypeOrSelf(value));
}

Value Tracer::trace(Value tensor, const Point &at) {
  depth = Depth::Arithmetic;
  producersLeft = kMaxProducers;
  return visit(tensor, at);
}

Value Tracer::trace(LinalgOp op, Value scalar, const Point &at, Depth depth) {
  this->depth = depth;
  producersLeft = kMaxProducers;
  return visitBody(op, scalar, at);
}

const Read *Tracer::getRead(Value formula) const {
  auto argument = dyn_cast<BlockArgument>(formula);
  return argument ? reads[argument.getArgNumber()].get() : nullptr;
}

bool Tracer::areEqual(Value first, Value second) const {
  const Read *one = getRead(first), *other = getRead(second);
  if (one || other)
    return one && other && one->source == other->source &&
           one->constant == other->constant &&
           llvm::equal(one->at, other->at,
                       [](const Digits &left, const Digits &right) {
                         return flatten(left) == flatten(right);
                       });
  return OperationEquivalence::isEquivalentTo(
      first.getDefiningOp(), second.getDefiningOp(),
      [&](Value left, Value right) { return success(areEqual(left, right)); },
      nullptr, OperationEquivalence::IgnoreLocations);
}

SmallVector<int64_t> Tracer::getStrides(ArrayRef<Value> formulas) const {
  SmallVector<int64_t> strides(sizes.size());
  for (Value part : getParts(formulas))
    if (const Read *read = getRead(part))
      for (Digit digit : flatten(read->at))
        strides[digit.loop] = std::gcd(strides[digit.loop], digit.stride);
  return strides;
}
