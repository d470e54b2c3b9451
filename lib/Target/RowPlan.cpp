//===- RowPlan.cpp - Linalg ops as the work of a team ---------------------===//

#include "quant-opt/Target/RowPlan.h"

#include "quant-opt/Support/ReadValues.h"
#include "quant-opt/Target/TargetInfo.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using ext::QuantExtDialect;
using linalg::LinalgOp;

/// A thread takes two runs of 16-bit elements, each of which is one load.
static constexpr int64_t kRun = 8;
static constexpr int64_t kThreadElements = 16;
/// Up to here a single thread is better than the shuffles that a team needs.
static constexpr int64_t kMaxSoloElements = 32;
static constexpr int64_t kMaxTeam = 512;
/// Stands in for a dynamic length.
static constexpr int64_t kUsualLength = 4096;

bool quant_opt::isView(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp>(op);
}

int64_t quant_opt::getRowWidth(Value tensor) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  shape = shape.drop_front(shape.empty() ? 0 : 1);
  return ShapedType::isDynamicShape(shape) ? ShapedType::kDynamic
                                           : llvm::product_of(shape);
}

LinalgOp quant_opt::getReader(OpOperand &use) {
  if (isa<tensor::ExtractOp>(use.getOwner()))
    return use.getOwner()->getParentOfType<LinalgOp>();
  return dyn_cast<LinalgOp>(use.getOwner());
}

int64_t quant_opt::getSegments(OpOperand &use) {
  LinalgOp reader = getReader(use);
  if (!reader || ShapedType::isDynamic(getRowWidth(use.get())))
    return 0;
  AffineMap written = reader.getIndexingMapsArray().back();
  if (cast<ShapedType>(use.get().getType()).getRank() == 0)
    return written.getNumResults() == 0 ? 1 : 0;
  if (written.getNumResults() == 0 ||
      !llvm::all_equal(
          llvm::map_range(reader->getResults(), [&](OpResult result) {
            return reader.getIndexingMapMatchingResult(result);
          })))
    return 0;
  if (auto extract = dyn_cast<tensor::ExtractOp>(use.getOwner())) {
    auto row = extract.getIndices().front().getDefiningOp<linalg::IndexOp>();
    // The index of a single row has been folded.
    bool isSingle =
        extract.getTensor().getType().getDimSize(0) == 1 &&
        cast<ShapedType>(reader->getResultTypes().front()).getDimSize(0) == 1;
    if (!isSingle &&
        (!row || getAffineDimExpr(row.getDim(), row.getContext()) !=
                     written.getResult(0)))
      return 0;
    auto promised =
        reader->getAttrOfType<IntegerAttr>(QuantExtDialect::kSegmentsAttr);
    return promised ? std::gcd(promised.getInt(), getRowWidth(use.get())) : 1;
  }
  AffineMap read = reader.getMatchingIndexingMap(&use);
  if (read == written)
    return getRowWidth(use.get());
  return read.getResult(0) == written.getResult(0) ? 1 : 0;
}

static bool isLoaded(Value index, Block *body) {
  Operation *op = index.getDefiningOp();
  return index.getParentBlock() == body &&
         (!op || isa<tensor::ExtractOp>(op) ||
          llvm::any_of(op->getOperands(),
                       [&](Value operand) { return isLoaded(operand, body); }));
}

bool quant_opt::isScattered(OpOperand &use) {
  auto extract = dyn_cast<tensor::ExtractOp>(use.getOwner());
  return extract && !extract.getIndices().empty() && getSegments(use) != 0 &&
         isLoaded(extract.getIndices().back(), extract->getBlock());
}

int64_t quant_opt::getReductionLength(LinalgOp op) {
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  auto lengths =
      llvm::map_to_vector(reductions, [&](unsigned dim) { return sizes[dim]; });
  return ShapedType::isDynamicShape(lengths) ? ShapedType::kDynamic
                                             : llvm::product_of(lengths);
}

static int64_t estimateLength(LinalgOp op) {
  int64_t length = op ? getReductionLength(op) : 1;
  return ShapedType::isDynamic(length) ? kUsualLength : length;
}

/// The uses by `ops` of `value`, and of their views of it.
static void addUses(Value value, ArrayRef<Operation *> ops,
                    SmallVectorImpl<OpOperand *> &uses) {
  for (OpOperand &use : value.getUses()) {
    if (isView(use.getOwner()))
      addUses(use.getOwner()->getResult(0), ops, uses);
    else if (LinalgOp reader = getReader(use);
             reader && llvm::is_contained(ops, reader))
      uses.push_back(&use);
  }
}

bool quant_opt::isReadBy(Value value, ArrayRef<Operation *> ops) {
  SmallVector<OpOperand *> uses;
  addUses(value, ops, uses);
  return !uses.empty();
}

bool quant_opt::isStage(Value value, ArrayRef<Operation *> ops) {
  SmallVector<OpOperand *> uses;
  addUses(value, ops, uses);
  auto op = value.getDefiningOp<LinalgOp>();
  if (!op || !llvm::is_contained(ops, op))
    return false;
  if (op.getNumReductionLoops() != 0)
    return !uses.empty();
  return llvm::any_of(uses, [&](OpOperand *use) {
    LinalgOp reader = getReader(*use);
    int64_t gathers = llvm::count_if(uses, [&](OpOperand *other) {
      return getReader(*other) == reader && other->getOwner() != reader;
    });
    return isScattered(*use) ||
           (gathers > 1 &&
            gathers >
                llvm::divideCeilSigned(
                    getRowWidth(value),
                    std::max<int64_t>(getRowWidth(reader->getResult(0)), 1)));
  });
}

/// Scattered loads are several times as fast from shared memory.
static bool isCopied(Value input, ArrayRef<Operation *> ops, int64_t segments) {
  SmallVector<OpOperand *> uses;
  addUses(input, ops, uses);
  return llvm::any_of(uses, [](OpOperand *use) { return isScattered(*use); }) &&
         llvm::all_of(uses, [&](OpOperand *use) {
           return use->get() == input && getSegments(*use) != 0 &&
                  getSegments(*use) % segments == 0;
         });
}

static SetVector<Value> getReadTensors(Operation *op) {
  SetVector<Value> values = getReadValues(op);
  values.remove_if(
      [](Value value) { return !isa<TensorType>(value.getType()); });
  return values;
}

/// Whether computing `value` reads `stage` itself, rather than through another.
static bool reads(Value value, Value stage, const SetVector<Value> &stages,
                  ArrayRef<Operation *> ops) {
  Operation *op = value.getDefiningOp();
  return (isView(op) || llvm::is_contained(ops, op)) &&
         llvm::any_of(getReadTensors(op), [&](Value source) {
           return source == stage || (!stages.contains(source) &&
                                      reads(source, stage, stages, ops));
         });
}

/// A phase reads all that it needs before it writes, so it can take the slot of
/// a stage that no later one reads.
static void assignSlots(RowPlan &plan, const SetVector<Value> &stages,
                        ArrayRef<Operation *> ops) {
  SmallVector<Value> held;
  for (auto [i, phase] : llvm::enumerate(plan.phases)) {
    if (phase.isTotal || !stages.contains(phase.value))
      continue;
    auto *free = llvm::find_if(held, [&](Value stage) {
      return llvm::none_of(llvm::drop_begin(plan.phases, i + 1),
                           [&](const Phase &later) {
                             return reads(later.value, stage, stages, ops);
                           });
    });
    phase.slot = free - held.begin();
    (free == held.end() ? held.emplace_back() : *free) = phase.value;
    int64_t bytes = llvm::divideCeil(
        DataLayout().getTypeSizeInBits(getElementTypeOrSelf(phase.value)), 8);
    plan.slotBytes = std::max(
        plan.slotBytes,
        llvm::divideCeilSigned(phase.width * bytes, RowPlan::kBankBytes) *
            (RowPlan::kBankBytes + RowPlan::kSkewBytes));
  }
  plan.slots = std::ssize(held);
}

int64_t RowPlan::getScratchBytes() const {
  return slots * slotBytes +
         kTotalBytes * llvm::count_if(phases, [](const Phase &phase) {
           return phase.isTotal;
         });
}

static int64_t countInstructions(Operation *op) {
  auto computes = [](Operation &nested) {
    return nested.getNumResults() != 0 &&
           !nested.getResult(0).getType().isIndex();
  };
  return llvm::count_if(op->getRegion(0).front(), computes) *
         getRowWidth(op->getResult(0)) * estimateLength(cast<LinalgOp>(op));
}

RowPlan quant_opt::planRows(ArrayRef<Operation *> ops, ValueRange results,
                            int64_t segments) {
  SetVector<Value> stages, values;
  for (Operation *op : ops) {
    for (Value input : getReadTensors(op))
      if (!llvm::is_contained(ops, input.getDefiningOp()) &&
          isCopied(input, ops, segments))
        stages.insert(input);
    values.insert_range(stages);
    for (Value result : op->getResults()) {
      if (isStage(result, ops))
        stages.insert(result);
      if (stages.contains(result) || llvm::is_contained(results, result))
        values.insert(result);
    }
  }
  values.insert_range(results);

  auto getOwner = [&](Value value) {
    auto op = value.getDefiningOp<LinalgOp>();
    return llvm::is_contained(ops, op) ? op : nullptr;
  };
  int64_t work = 1;
  for (Value value : values)
    work = std::max(work, getRowWidth(value) * estimateLength(getOwner(value)));
  for (int64_t joined = std::min(segments, kThreadElements * segments / work);
       joined > 1; --joined)
    if (segments % joined == 0) {
      segments /= joined;
      break;
    }
  work /= segments;

  RowPlan plan = {.phases = {}, .segments = segments, .threads = 1};
  int64_t perThread = kThreadElements;
  for (Value value : values) {
    LinalgOp op = getOwner(value);
    int64_t width = getRowWidth(value) / segments;
    auto tile = op ? op->getAttrOfType<DenseI64ArrayAttr>(
                         QuantExtDialect::kThreadTileAttr)
                   : nullptr;
    int64_t run = tile && !tile.empty()
                      ? tile.asArrayRef().back()
                      : llvm::bit_floor<uint64_t>(
                            std::max<int64_t>(kRun * width / work, 1));
    plan.phases.push_back({value, width, std::gcd(run, width),
                           width == 1 && op && op.getNumReductionLoops() != 0,
                           std::nullopt});
    perThread = std::max(perThread, run);
  }
  if (work > kMaxSoloElements) {

    int64_t threads =
        std::min(llvm::divideCeilSigned(work, perThread), kMaxTeam);
    plan.threads = threads < kWarpSize ? llvm::PowerOf2Ceil(threads)
                                       : llvm::alignTo(threads, kWarpSize);
  }
  assignSlots(plan, stages, ops);
  for (Operation *op : ops)
    plan.instructions += countInstructions(op) / segments;
  return plan;
}

RowPlan quant_opt::planRows(ext::FusedGenericOp op, int64_t segments) {
  SmallVector<Operation *> ops;
  for (LinalgOp nested : op.getBody()->getOps<LinalgOp>())
    if (!ShapedType::isDynamic(getRowWidth(nested->getResult(0))))
      ops.push_back(nested);
  return planRows(ops, op.getYielded(), segments);
}
