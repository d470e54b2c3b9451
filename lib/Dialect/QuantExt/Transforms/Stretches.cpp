//===- Stretches.cpp - Where a function can be cut ------------------------===//

#include "Stretches.h"

#include "Launch.h"
#include "Source.h"
#include "quant-opt/Support/ReadValues.h"
#include "quant-opt/Target/RowPlan.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

/// Whether `op` is a constant that takes memory.
static bool isStored(Operation *op) {
  ElementsAttr values;
  return matchPattern(op, m_Constant(&values)) && isTensor(op->getResult(0)) &&
         !values.isSplat();
}

/// Whether `op` costs nothing, so that each stretch gets its own copy.
static bool isCopied(Operation *op) {
  if (!op || !isMemoryEffectFree(op))
    return false;
  if (op->hasTrait<OpTrait::ConstantLike>())
    return !isStored(op);
  // All rotations share one identity matrix, which would tie them together.
  if (isa<linalg::LinalgOp>(op))
    return llvm::none_of(getReadValues(op), [](Value value) {
      Operation *source = value.getDefiningOp();
      return isTensor(value) && (isView(source) || !isCopied(source));
    });
  return isView(op) || isa<tensor::EmptyOp>(op) ||
         (op->getNumRegions() == 0 &&
          llvm::none_of(op->getResults(), isTensor));
}

static bool asksForDynamic(tensor::DimOp dim) {
  auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
  int64_t index = dim.getConstantIndex().value_or(-1);
  return type && 0 <= index && index < type.getRank() &&
         type.isDynamicDim(index);
}

static bool isRowCount(Value size) {
  auto dim = size.getDefiningOp<tensor::DimOp>();
  return dim && isa<BlockArgument>(dim.getSource()) && asksForDynamic(dim);
}

/// What `values` are made from, by ops that are copied, and the row counts.
static SmallVector<Value> findSources(SetVector<Value> values) {
  SmallVector<Value> sources;
  for (size_t i = 0; i < values.size(); ++i)
    if (Operation *op = values[i].getDefiningOp();
        isCopied(op) && !isRowCount(values[i]))
      values.insert_range(getReadValues(op));
    else
      sources.push_back(values[i]);
  return sources;
}

static SmallVector<Value> findSources(Value value) {
  return findSources(SetVector<Value>(llvm::from_range, ValueRange(value)));
}

/// Whether each dynamic size of `tensor` is plainly one of an argument.
static bool hasWholeRows(Value tensor) {
  while (auto op = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = op.getTiedOpOperand(cast<OpResult>(tensor))->get();
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || type.getEncoding() ||
      !MemRefType::isValidElementType(type.getElementType()))
    return false;
  if (type.hasStaticShape() || isa<BlockArgument>(tensor))
    return true;
  auto areRows = [](ValueRange sizes) {
    return llvm::all_of(sizes, [](Value size) {
      auto dim = size.getDefiningOp<tensor::DimOp>();
      return dim && asksForDynamic(dim) && hasWholeRows(dim.getSource());
    });
  };
  return TypeSwitch<Operation *, bool>(tensor.getDefiningOp())
      .Case([&](tensor::EmptyOp op) { return areRows(op.getDynamicSizes()); })
      .Case([&](tensor::ExtractSliceOp op) { return areRows(op.getSizes()); })
      .Case([&](tensor::ExpandShapeOp op) {
        return areRows(op.getOutputShape());
      })
      .Case([&](tensor::ConcatOp op) {
        return !type.isDynamicDim(op.getDim()) &&
               llvm::all_of(op.getInputs(), hasWholeRows);
      })
      .Case([&](tensor::CollapseShapeOp op) {
        return hasWholeRows(op.getSrc()) &&
               llvm::all_of(llvm::enumerate(op.getReassociationIndices()),
                            [&](const auto &group) {
                              return !type.isDynamicDim(group.index()) ||
                                     group.value().size() == 1;
                            });
      })
      .Default(false);
}

/// Whether `value` would have a buffer of its own anyway.
static bool canPass(Value value) {
  auto op = value.getDefiningOp<DestinationStyleOpInterface>();
  return isa_and_present<FusedGenericOp, FusedMatmulOp>(op.getOperation()) &&
         !isView(op.getTiedOpOperand(cast<OpResult>(value))
                     ->get()
                     .getDefiningOp()) &&
         hasWholeRows(value);
}

/// Whether bufferization may have `op` overwrite `value`.
static bool updates(Operation *op, Value value) {
  auto update = dyn_cast<DestinationStyleOpInterface>(op);
  return update && !isa<FusedMatmulOp>(op) &&
         llvm::is_contained(llvm::map_range(update.getDpsInits(), stripViews),
                            value);
}

namespace {

class Cutter {
public:
  explicit Cutter(func::FuncOp function);
  SmallVector<Stretch> cut() const;

private:
  struct Place {
    Operation *op;
    /// No cut comes between this place and that one.
    size_t tiedUpTo;
    bool mayEnd = true;
    SmallVector<Value> sources = {};
    SmallVector<OpOperand *> returned = {};
  };

  /// Nothing for an argument or a constant.
  std::optional<size_t> locate(Operation *op) const {
    auto found = numbers.find(op);
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }
  void tie(Operation *first, size_t last) {
    if (std::optional<size_t> number = locate(first))
      places[*number].tiedUpTo = std::max(places[*number].tiedUpTo, last);
  }
  void placeResult(OpOperand &result);
  void keepLaunchesWhole(func::FuncOp function);

  SmallVector<Place, 0> places;
  DenseMap<Operation *, size_t> numbers;
  /// What is computed straight into a result of another shape.
  DenseSet<Value> reshaped;
};

} // namespace

Cutter::Cutter(func::FuncOp function) {
  for (Operation &op : function.front().without_terminator())
    if (!isCopied(&op) && !isStored(&op)) {
      numbers[&op] = places.size();
      places.push_back({.op = &op,
                        .tiedUpTo = places.size(),
                        .sources = findSources(getReadValues(&op))});
    }
  if (places.empty())
    return;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    placeResult(result);
  for (auto [number, place] : llvm::enumerate(places))
    for (Value source : place.sources)
      if (!canPass(source) || reshaped.contains(source) ||
          updates(place.op, source))
        tie(source.getDefiningOp(), number);
  keepLaunchesWhole(function);
}

/// A result is written as soon as it is known, so that no temporary holds it.
void Cutter::placeResult(OpOperand &result) {
  SmallVector<Value> sources = findSources(result.get());
  std::optional<size_t> last;
  for (Value source : sources)
    last = std::max(last, locate(source.getDefiningOp()));
  Place &place = places[last.value_or(places.size() - 1)];
  place.sources.append(sources);
  place.returned.push_back(&result);
  if (isView(result.get().getDefiningOp()))
    reshaped.insert(stripViews(result.get()));
}

/// A general kernel is shaped for the launch after it, so it ends no stretch.
/// A back may turn out to be one.
void Cutter::keepLaunchesWhole(func::FuncOp function) {
  auto launches = findLaunches(function);
  for (Place &place : places)
    place.mayEnd = launches.empty();
  for (ArrayRef<FusedMatmulOp> matmuls : launches) {
    Launch launch(matmuls);
    std::optional<size_t> last = locate(launch.getLast().back());
    if (!last)
      continue;
    places[*last].mayEnd = !launch.back;
    tie(matmuls.front(), *last);
    for (Operation *front : launch.fronts)
      tie(front, *last);
  }
}

SmallVector<Stretch> Cutter::cut() const {
  SmallVector<Stretch> stretches;
  size_t start = 0, tiedUpTo = 0;
  for (auto [number, place] : llvm::enumerate(places)) {
    if (number == start)
      stretches.emplace_back();
    Stretch &stretch = stretches.back();
    stretch.ops.push_back(place.op);
    stretch.returned.append(place.returned);
    for (Value source : place.sources)
      if (locate(source.getDefiningOp()) < start)
        (isRowCount(source) ? stretch.rowCounts : stretch.inputs)
            .insert(source);
    tiedUpTo = std::max(tiedUpTo, place.tiedUpTo);
    if (place.mayEnd && tiedUpTo == number)
      start = number + 1;
  }
  for (Stretch &stretch : stretches)
    if (!stretch.rowCounts.empty() &&
        llvm::all_of(stretch.inputs, [](Value input) {
          return cast<ShapedType>(input.getType()).hasStaticShape();
        }))
      stretch.inputs.insert(
          stretch.rowCounts.front().getDefiningOp<tensor::DimOp>().getSource());
  return stretches;
}

SmallVector<Stretch> ext::cutIntoStretches(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() || function.getNumResults() == 0 ||
      !llvm::all_of(function.getArguments(), hasWholeRows) ||
      !llvm::all_of(function.front().getTerminator()->getOperands(),
                    hasWholeRows))
    return {};
  return Cutter(function).cut();
}
