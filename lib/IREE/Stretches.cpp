//===- Stretches.cpp - The parts of a host's function that we take --------===//

#include "Stretches.h"

#include "mlir/IR/IRMapping.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/EraseUnused.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::iree;

bool iree::isOurs(Operation *op) {
  return isa_and_present<ext::QuantExtDialect>(op->getDialect());
}

static int64_t countDynamic(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getNumDynamicDims() : 0;
}

static bool isDynamic(Value value) { return countDynamic(value) != 0; }

/// What has no contents, or the same in every element, is copied into each
/// function that reads it.
static bool isFiller(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto constant = dyn_cast_if_present<arith::ConstantOp>(op))
    return !isa<ShapedType>(value.getType()) ||
           isa<SplatElementsAttr>(constant.getValue());
  if (isa_and_present<linalg::FillOp>(op))
    return llvm::all_of(op->getOperands(), isFiller);
  return isa_and_present<tensor::EmptyOp>(op);
}

/// Whether a dynamic size passes through `op` unchanged.
static bool keepsRows(Operation *op) {
  auto keeps = [](auto reshape, ShapedType expanded) {
    return llvm::all_of(reshape.getReassociationIndices(), [&](auto &group) {
      auto count = [&](int64_t size) {
        return llvm::count_if(group, [&](int64_t dim) {
          return expanded.getDimSize(dim) == size;
        });
      };
      return count(ShapedType::kDynamic) == 0 ||
             count(1) + 1 == std::ssize(group);
    });
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](tensor::ExpandShapeOp op) { return keeps(op, op.getType()); })
      .Case([&](tensor::CollapseShapeOp op) {
        return keeps(op, op.getSrcType());
      })
      .Case(
          [](ext::SwizzleScalesOp op) { return !isDynamic(op->getResult(0)); })
      .Case([](ext::QuantizeOp op) {
        return op.getFormat().getBlock()[0] == 1 || !isDynamic(op.getCodes());
      })
      .Default(true);
}

/// Whether `op` is a reshape, or computes each element on its own, in types
/// that a kernel can read and write.
static bool isLight(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  bool reshapes = isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op);
  bool maps = structured ? structured.hasPureTensorSemantics() &&
                               structured.getNumReductionLoops() == 0 &&
                               structured.hasOnlyProjectedPermutations() &&
                               llvm::count(structured.getStaticLoopRanges(),
                                           ShapedType::kDynamic) <= 1
                         : op->hasTrait<OpTrait::Elementwise>();
  auto isPlain = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      return reshapes || isFiller(value);
    return !type.getEncoding() && type.getNumDynamicDims() <= 1 &&
           type.getElementType().isIntOrFloat() &&
           !type.getElementType().isInteger(1);
  };
  return (reshapes || maps) && isMemoryEffectFree(op) && keepsRows(op) &&
         llvm::all_of(op->getResults(), isPlain) &&
         llvm::all_of(getReadValues(op), isPlain);
}

static bool reads(Operation *op, function_ref<bool(Operation *)> test) {
  return llvm::any_of(getReadValues(op), [&](Value value) {
    return value.getDefiningOp() && test(value.getDefiningOp());
  });
}

/// Whether `op` only restates stored weights. It is copied into each function
/// that reads it, so that no dequantized weight is ever stored.
static bool restatesWeight(Operation *op) {
  if (!isa<ext::DequantizeOp, ext::PackOp, ext::UnpackOp>(op) && !isLight(op))
    return false;
  if (llvm::any_of(op->getResults(), isDynamic) || op->use_empty())
    return false;
  return llvm::all_of(op->getUses(), [&](OpOperand &use) {
    auto matmul = dyn_cast<ext::MatmulOp>(use.getOwner());
    return matmul ? &use == &matmul.getWeightMutable()
                  : restatesWeight(use.getOwner());
  });
}

static SetVector<Operation *> grow(Operation *first) {
  SetVector<Operation *> ops;
  DenseSet<Value> dynamic;
  auto isTaken = [&](Operation *op) { return ops.contains(op); };
  for (Operation *op = first; op; op = op->getNextNode()) {
    if (isa<tensor::DimOp>(op) &&
        cast<tensor::DimOp>(op).getConstantIndex().has_value())
      continue;
    bool follows = reads(op, isTaken);
    if (!follows && restatesWeight(op))
      continue;
    auto values = llvm::to_vector(getReadValues(op));
    llvm::append_range(values, op->getResults());
    llvm::erase_if(values, std::not_fn(isDynamic));
    bool sharesRows = dynamic.empty() || values.empty() ||
                      llvm::any_of(values, [&](Value value) {
                        return dynamic.contains(value);
                      });
    // A size that only a filler has cannot be read from any argument.
    bool hasRows =
        values.empty() || llvm::any_of(op->getOperands(), [](Value value) {
          return isDynamic(value) && !isFiller(value);
        });
    if (op == first ||
        (sharesRows && hasRows && (isOurs(op) || (follows && isLight(op))))) {
      ops.insert(op);
      dynamic.insert_range(values);
    } else if (follows) {
      break;
    }
  }
  return ops;
}

/// If `op` packs elements as IREE already stores them, the tensor whose memory
/// is its result.
static Value findPacked(Operation *op) {
  auto pack = dyn_cast_if_present<ext::PackOp>(op);
  if (!pack || !llvm::is_contained({2U, 4U}, pack.getBits()) ||
      pack.getPacking() != ext::PackingAttr::get(op->getContext(), 1, {}))
    return nullptr;
  auto getBits = [](Value value) {
    auto type = cast<ShapedType>(value.getType());
    return type.getNumElements() * type.getElementTypeBitWidth();
  };
  Value codes = op->getOperand(0);
  if (isDynamic(codes) || getBits(codes) != getBits(pack) ||
      getElementTypeOrSelf(codes).getIntOrFloatBitWidth() != pack.getBits())
    return nullptr;
  while (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                         arith::BitcastOp>(codes.getDefiningOp()))
    codes = codes.getDefiningOp()->getOperand(0);
  return codes;
}

namespace {
/// Copies a stretch into a function, which gains arguments as they are needed.
class Outliner {
public:
  Outliner(Stretch &stretch, func::FuncOp function)
      : stretch(stretch), function(function),
        b(OpBuilder::atBlockEnd(function.addEntryBlock())) {}

  LogicalResult copy(Operation *op);
  void finish();

private:
  /// `stored` is the host's tensor that holds the memory of `value`.
  void addInput(Value value, Value stored, Operation *user);

  Stretch &stretch;
  func::FuncOp function;
  OpBuilder b;
  IRMapping mapping;
  Value rows;
};
} // namespace

void Outliner::addInput(Value value, Value stored, Operation *user) {
  stretch.inputs.push_back(stored);
  Value argument =
      function.front().addArgument(value.getType(), value.getLoc());
  mapping.map(value, argument);
  if (rows || !isDynamic(value))
    return;
  int64_t dim = cast<RankedTensorType>(value.getType())
                    .getShape()
                    .take_while(ShapedType::isStatic)
                    .size();
  rows = tensor::DimOp::create(b, value.getLoc(), argument, dim);
  OpBuilder host(user);
  stretch.rows = tensor::DimOp::create(host, value.getLoc(), value, dim);
}

LogicalResult Outliner::copy(Operation *op) {
  if (!keepsRows(op))
    return op->emitOpError("expected each dynamic size to be the row count, "
                           "for IREE");
  // Fillers come last, as their sizes are those of the other operands.
  SetVector<Value> read = getReadValues(op), values;
  values.insert_range(llvm::make_filter_range(read, std::not_fn(isFiller)));
  values.insert_range(read);
  for (Value value : values) {
    if (mapping.contains(value))
      continue;
    Operation *source = value.getDefiningOp();
    bool isWeight = source && restatesWeight(source);
    if (Value stored = isWeight ? findPacked(source) : nullptr;
        stored && !mapping.contains(stored)) {
      addInput(value, stored, op);
    } else if (isWeight || isFiller(value)) {
      if (failed(copy(source)))
        return failure();
    } else if (isa<RankedTensorType>(value.getType())) {
      if (countDynamic(value) > 1)
        return op->emitOpError("expected one dynamic size for IREE, got ")
               << value.getType();
      addInput(value, value, op);
    } else if (rows && value.getType().isIndex()) {
      mapping.map(value, rows);
    } else {
      return op->emitOpError("expected tensors and their row count as "
                             "operands, got ")
             << value.getType();
    }
  }
  b.clone(*op, mapping);
  return success();
}

void Outliner::finish() {
  auto results = llvm::map_to_vector(
      stretch.outputs, [&](Value output) { return mapping.lookup(output); });
  func::ReturnOp::create(b, function.getLoc(), results);
  function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                     ValueRange(results).getTypes()));
}

/// The host may ask for a result's size before the dispatches have made it.
static void answerSizeQueries(Value value, Value rows) {
  for (Operation *user : llvm::make_early_inc_range(value.getUsers())) {
    auto query = dyn_cast<tensor::DimOp>(user);
    std::optional<int64_t> dim =
        query ? query.getConstantIndex() : std::nullopt;
    auto type = cast<ShapedType>(value.getType());
    if (!dim || *dim < 0 || *dim >= type.getRank())
      continue;
    IRRewriter rewriter(query);
    rewriter.replaceOp(
        query, type.isDynamicDim(*dim)
                   ? rows
                   : arith::ConstantIndexOp::create(rewriter, query.getLoc(),
                                                    type.getDimSize(*dim)));
  }
}

FailureOr<Stretch> iree::takeStretch(Block &block) {
  Stretch stretch;
  auto first = llvm::find_if(
      block, [](Operation &op) { return isOurs(&op) && !restatesWeight(&op); });
  if (first == block.end())
    return stretch;
  stretch.ops = grow(&*first);
  stretch.module = ModuleOp::create(first->getLoc());
  auto b = OpBuilder::atBlockEnd(stretch.module->getBody());
  Outliner outliner(stretch, func::FuncOp::create(b, first->getLoc(), "stretch",
                                                  b.getFunctionType({}, {})));
  for (Operation *op : stretch.ops)
    if (failed(outliner.copy(op)))
      return failure();

  for (Operation *op : stretch.ops)
    for (Value result : op->getResults()) {
      answerSizeQueries(result, stretch.rows);
      if (llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !stretch.ops.contains(block.findAncestorOpInBlock(*user));
          }))
        stretch.outputs.push_back(result);
    }
  outliner.finish();
  return stretch;
}

void iree::replaceStretch(Stretch &stretch, ValueRange results) {
  for (auto [output, result] : llvm::zip_equal(stretch.outputs, results))
    output.replaceAllUsesWith(result);
  eraseUnused(std::move(stretch.ops));
}
