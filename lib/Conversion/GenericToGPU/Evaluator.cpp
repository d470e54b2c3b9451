//===- Evaluator.cpp - Elements of tensors, on demand ---------------------===//

#include "Evaluator.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "quant-opt/Target/RowPlan.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using linalg::LinalgOp;

/// A reduction takes this many neighbours at a time, and is unrolled up to a
/// size.
static constexpr int64_t kReductionRun = 8;
static constexpr int64_t kMaxUnrolledTerms = 64;
/// The loads of one iteration's runs are in flight together.
static constexpr int64_t kMinLoopRuns = 4;

LogicalResult quant_opt::checkEvaluable(ext::FusedGenericOp op) {
  if (op.getNumResults() != 0)
    return op.emitOpError("expected buffers, got tensors");
  return failure(
      op.getBody()
          ->walk([&](Operation *nested) -> WalkResult {
            auto isTensor = llvm::IsaPred<TensorType>;
            if (SplatElementsAttr splat;
                (llvm::none_of(nested->getOperandTypes(), isTensor) &&
                 llvm::none_of(nested->getResultTypes(), isTensor)) ||
                isa<tensor::DimOp, tensor::ExtractOp, ext::YieldOp>(nested) ||
                (nested->getParentOp() == op &&
                 (isView(nested) || isa<LinalgOp, tensor::EmptyOp>(nested) ||
                  matchPattern(nested, m_Constant(&splat)))))
              return WalkResult::advance();
            return nested->emitOpError("cannot run inside a GPU's kernel");
          })
          .wasInterrupted());
}

Evaluator::Evaluator(ImplicitLocOpBuilder &b, ext::FusedGenericOp op)
    : indexer(b), memory(indexer), b(b), fused(op) {
  for (auto [argument, input] :
       llvm::zip(op.getBody()->getArguments(), op.getInputs()))
    top.values[argument] = input;
  for (Operation &nested : op.getBody()->without_terminator())
    if (llvm::none_of(nested.getResultTypes(), llvm::IsaPred<TensorType>))
      execute(&nested, top);
}

Value Evaluator::getValue(Value value, const Frame &frame) {
  for (const Frame *scope : {&frame, static_cast<const Frame *>(&top)}) {
    if (auto index = scope->indices.find(value); index != scope->indices.end())
      return indexer.emit(index->second);
    if (Value known = scope->values.lookup(value))
      return known;
  }
  llvm_unreachable("a value is computed before its uses");
}

Index Evaluator::getIndex(OpFoldResult value, const Frame &frame) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  for (const Frame *scope : {&frame, static_cast<const Frame *>(&top)})
    if (auto index = scope->indices.find(cast<Value>(value));
        index != scope->indices.end())
      return index->second;
  return indexer.get(getValue(cast<Value>(value), frame));
}

std::optional<Index> Evaluator::foldIndex(Operation *op, const Frame &frame) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIndex())
    return std::nullopt;
  if (auto loop = dyn_cast<linalg::IndexOp>(op))
    return frame.point[loop.getDim()];
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return getSize(dim.getSource(), dim.getConstantIndex().value_or(0));
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivUIOp,
           arith::RemUIOp, arith::MinUIOp>(op))
    return std::nullopt;
  Index left = getIndex(op->getOperand(0), frame),
        right = getIndex(op->getOperand(1), frame);
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return left + right * (isa<arith::AddIOp>(op) ? 1 : -1);
  if (isa<arith::MulIOp>(op))
    return indexer.multiply(left, right);
  if (!right.terms.empty())
    return std::nullopt;
  if (isa<arith::MinUIOp>(op))
    return indexer.min(left, right.constant);
  return isa<arith::DivUIOp>(op) ? indexer.divide(left, right.constant)
                                 : indexer.remainder(left, right.constant);
}

void Evaluator::executeRegions(Operation *op, Operation *copy,
                               const Frame &frame) {
  for (auto [region, target] : llvm::zip(op->getRegions(), copy->getRegions()))
    for (Block &block : region) {
      Frame inner = frame;
      Block *added = &target.emplaceBlock();
      for (BlockArgument argument : block.getArguments())
        inner.values[argument] =
            added->addArgument(argument.getType(), argument.getLoc());
      indexer.inBlock(added, [&] {
        for (Operation &nested : block)
          execute(&nested, inner);
      });
    }
}

void Evaluator::execute(Operation *op, Frame &frame) {
  if (std::optional<Index> index = foldIndex(op, frame)) {
    frame.indices[op->getResult(0)] = *index;
    return;
  }
  if (auto gather = dyn_cast<tensor::ExtractOp>(op)) {
    Value element =
        read(gather.getTensor(),
             llvm::map_to_vector(gather.getIndices(), [&](Value index) {
               return getIndex(index, frame);
             }));
    frame.values[gather] = element;
    return;
  }

  IRMapping mapping;
  Key key(op);
  for (Value operand : op->getOperands()) {
    Value own = getValue(operand, frame);
    mapping.map(operand, own);
    if (Attribute constant; matchPattern(own, m_Constant(&constant)))
      key.add(constant.getAsOpaquePointer());
    else
      key.add(own);
  }
  auto emit = [&] {
    Operation *copy = b.cloneWithoutRegions(*op, mapping);
    executeRegions(op, copy, frame);
    SmallVector<Value> results;
    if (op->getNumResults() == 0 || failed(b.tryFold(copy, results)) ||
        results.empty())
      return SmallVector<Value>(copy->getResults());
    copy->erase();
    return results;
  };
  SmallVector<Value> results =
      op->getNumRegions() == 0 && op->getNumResults() != 0
          ? indexer.recall(key, emit)
          : emit();
  for (auto [result, own] : llvm::zip(op->getResults(), results))
    frame.values[result] = own;
}

Index Evaluator::getSize(Value tensor, int64_t dim) {
  auto type = cast<ShapedType>(tensor.getType());
  if (!type.isDynamicDim(dim))
    return type.getDimSize(dim);
  if (isa<BlockArgument>(tensor))
    return memory.getSize(top.values.at(tensor), dim);
  return TypeSwitch<Operation *, Index>(tensor.getDefiningOp())
      .Case([&](tensor::EmptyOp op) {
        return getIndex(op.getMixedSizes()[dim], top);
      })
      .Case([&](tensor::CastOp op) { return getSize(op.getSource(), dim); })
      .Case([&](tensor::ExpandShapeOp op) {
        return getIndex(op.getMixedOutputShape()[dim], top);
      })
      .Case([&](tensor::ExtractSliceOp op) {
        return getIndex(op.getSizes()[type.getDynamicDimIndex(dim)], top);
      })
      .Case([&](tensor::CollapseShapeOp op) {
        Index size = 1;
        SmallVector<ReassociationIndices> merged = op.getReassociationIndices();
        for (int64_t source : merged[dim])
          size = indexer.multiply(size, getSize(op.getSrc(), source));
        return size;
      })
      .Default([&](Operation *op) {
        return getSize(
            cast<LinalgOp>(op)
                .getDpsInits()[cast<OpResult>(tensor).getResultNumber()],
            dim);
      });
}

Point Evaluator::getSizes(Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(tensor.getType()).getRank()),
      [&](int64_t dim) { return getSize(tensor, dim); });
}

Value Evaluator::readView(Operation *view, ArrayRef<Index> at) {
  Value source = view->getOperand(0);
  Point inner;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(view)) {
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    const Index *next = at.begin();
    for (auto [dim, offset, stride] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides()))
      inner.push_back(getIndex(offset, top) +
                      (dropped[dim]
                           ? 0
                           : indexer.multiply(*next++, getIndex(stride, top))));
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(view)) {
    for (const ReassociationIndices &parts : expand.getReassociationIndices()) {
      Index &joined = inner.emplace_back();
      for (int64_t dim : parts)
        joined = indexer.multiply(joined, getSize(expand, dim)) + at[dim];
    }
  } else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(view)) {
    Point sizes = getSizes(source);
    for (auto [index, parts] :
         llvm::zip(at, collapse.getReassociationIndices()))
      inner.append(indexer.split(
          index, ArrayRef(sizes).slice(parts.front(), parts.size())));
    inner.resize(sizes.size());
  } else {
    inner.assign(at.begin(), at.end());
  }
  return read(source, inner);
}

Point Evaluator::locate(LinalgOp op, OpOperand *operand,
                        ArrayRef<Index> point) {
  return llvm::map_to_vector(
      op.getMatchingIndexingMap(operand).getResults(),
      [&](AffineExpr expr) { return indexer.evaluate(expr, point); });
}

/// The point of the loops at which element `at` of `result` is first written.
static Point getPoint(OpResult result, ArrayRef<Index> at) {
  auto op = cast<LinalgOp>(result.getOwner());
  AffineMap map = op.getIndexingMapMatchingResult(result);
  Point point(op.getNumLoops());
  for (auto [i, index] : llvm::enumerate(at))
    point[map.getDimPosition(i)] = index;
  return point;
}

SmallVector<Value> Evaluator::readInits(OpResult result, ArrayRef<Index> at) {
  auto op = cast<LinalgOp>(result.getOwner());
  SmallVector<Value> values;
  for (OpOperand &init : op.getDpsInitsMutable())
    values.push_back(
        op.payloadUsesValueFromOperand(&init) || op.getNumReductionLoops() != 0
            ? read(init.get(), locate(op, &init, getPoint(result, at)))
            : nullptr);
  return values;
}

SmallVector<Value> Evaluator::runBody(LinalgOp op, Point point,
                                      ValueRange outputs) {
  Frame frame;
  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input)) {
      Value element = op.isScalar(input)
                          ? getValue(input->get(), top)
                          : read(input->get(), locate(op, input, point));
      frame.values[op.getMatchingBlockArgument(input)] = element;
    }
  for (auto [argument, output] : llvm::zip(op.getRegionOutputArgs(), outputs))
    frame.values[argument] = output;
  frame.point = std::move(point);
  for (Operation &nested : op.getBlock()->without_terminator())
    execute(&nested, frame);
  return llvm::map_to_vector(
      op.getBlock()->getTerminator()->getOperands(),
      [&](Value value) { return getValue(value, frame); });
}

void Evaluator::forEachRun(const Index &count, const Team &team,
                           int64_t maxUnrolled, SmallVector<Value> &values,
                           RunsFn body) {
  bool isStatic = count.terms.empty();
  auto takeRounds = [&](const Index &first, int64_t rounds) {
    SmallVector<Run> runs;
    for (int64_t i = 0; i < rounds; ++i) {
      Index number = (first + i) * team.threads + team.thread;
      Int isOwn = indexer.isBelow(number, count);
      runs.push_back({isStatic ? indexer.min(number, count.constant - 1)
                               : indexer.get(indexer.emit(number).min(
                                     Value(indexer.emit(count + -1)))),
                      isOwn});
    }
    body(runs, values);
  };
  if (int64_t rounds = llvm::divideCeilSigned(count.constant, team.threads);
      isStatic && rounds <= maxUnrolled)
    return takeRounds(0, rounds);

  int64_t each = std::max(maxUnrolled, kMinLoopRuns);
  Index iterations =
      indexer.divide(count + (each * team.threads - 1), each * team.threads);
  auto loop = scf::ForOp::create(
      b, indexer.emit(0), indexer.emit(iterations), indexer.emit(1), values,
      [](OpBuilder &, Location, Value, ValueRange) {});
  indexer.inBlock(loop.getBody(), [&] {
    values.assign(loop.getRegionIterArgs().begin(),
                  loop.getRegionIterArgs().end());
    takeRounds(indexer.get(loop.getInductionVar(),
                           isStatic ? std::optional(iterations.constant)
                                    : std::nullopt) *
                   each,
               each);
    scf::YieldOp::create(b, values);
  });
  values = loop.getResults();
}

SmallVector<Value> Evaluator::reduce(OpResult result, ArrayRef<Point> points,
                                     SmallVector<Value> values,
                                     const Team &team) {
  auto op = cast<LinalgOp>(result.getOwner());
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  Point sizes;
  Index count = 1;
  for (unsigned loop : reductions) {
    Value operand;
    unsigned dim = 0;
    (void)op.mapIterationSpaceDimToOperandDim(loop, operand, dim);
    sizes.push_back(getSize(operand, dim));
  }
  int64_t run = sizes.back().terms.empty()
                    ? std::gcd(sizes.back().constant, kReductionRun)
                    : 1;
  Point counts = sizes;
  counts.back() = indexer.divide(sizes.back(), run);
  for (const Index &size : counts)
    count = indexer.multiply(count, size);

  size_t results = op->getNumResults();
  forEachRun(count, team, kMaxUnrolledTerms / run / std::ssize(points), values,
             [&](ArrayRef<Run> runs, SmallVector<Value> &sofar) {
               for (const Run &own : runs) {
                 SmallVector<Value> next = sofar;
                 for (int64_t i = 0; i < run; ++i)
                   for (auto [number, at] : llvm::enumerate(points)) {
                     Point point = getPoint(result, at);
                     for (auto [loop, index] :
                          llvm::zip(reductions,
                                    indexer.split(own.number * run + i, sizes)))
                       point[loop] = index;
                     auto outputs =
                         MutableArrayRef(next).slice(number * results, results);
                     llvm::copy(runBody(op, point, outputs), outputs.begin());
                   }
                 for (auto [before, after] : llvm::zip(sofar, next))
                   before = own.isOwn.select(after, before);
               }
             });
  return values;
}

void Evaluator::provide(Value tensor,
                        std::function<Value(ArrayRef<Index>)> source) {
  sources[tensor] = std::move(source);
}

Value Evaluator::read(Value tensor, ArrayRef<Index> at) {
  if (auto source = sources.find(tensor); source != sources.end())
    return source->second(at);
  auto result = dyn_cast<OpResult>(tensor);
  if (!result)
    return memory.load(top.values.at(tensor), at);
  if (isView(result.getOwner()))
    return readView(result.getOwner(), at);
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  auto op = dyn_cast<LinalgOp>(result.getOwner());
  if (!op)
    return ub::PoisonOp::create(b, getElementTypeOrSelf(tensor));
  Point point = getPoint(result, at);
  return indexer.recall(Key("element", result.getOwner(), ArrayRef(point)),
                        [&] {
                          SmallVector<Value> inits = readInits(result, at);
                          return op.getNumReductionLoops() == 0
                                     ? runBody(op, point, inits)
                                     : reduce(result, Point(at), inits, {});
                        })[result.getResultNumber()];
}

SmallVector<Result> Evaluator::readAll(Value tensor, ArrayRef<Point> points) {
  SmallVector<Result> results;
  auto op = tensor.getDefiningOp<LinalgOp>();
  if (!op || op.getNumReductionLoops() == 0 || sources.contains(tensor)) {
    for (const Point &at : points)
      results.push_back({at, read(tensor, at)});
    return results;
  }
  auto result = cast<OpResult>(tensor);
  SmallVector<Value> values;
  for (const Point &at : points)
    values.append(readInits(result, at));
  values = reduce(result, points, values, {});
  for (auto [i, at] : llvm::enumerate(points))
    results.push_back(
        {at, values[i * op->getNumResults() + result.getResultNumber()]});
  return results;
}
