//===- FuseGenerics.cpp - Linalg ops into kernels -------------------------===//

#include "Source.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/EraseUnused.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/ReadValues.h"
#include "quant-opt/Target/RowPlan.h"
#include "quant-opt/Target/TargetInfo.h"

#include <set>

namespace quant_opt::ext {
#define GEN_PASS_DEF_FUSEGENERICSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

using linalg::LinalgOp;

/// From this length on, a team shares a reduction.
static constexpr int64_t kMinSharedLength = 64;
/// From this width on, a reduction down columns has enough threads without.
static constexpr int64_t kMinColumns = 256;

/// Whether `op` costs nothing, so that each kernel gets its own copy.
static bool isFree(Operation *op) {
  if (DenseElementsAttr values; matchPattern(op, m_Constant(&values)))
    return values.isSplat();
  auto fill = dyn_cast<LinalgOp>(op);
  if (fill && llvm::hasSingleElement(*fill.getBlock()) &&
      llvm::none_of(op->getOpOperands(), [&](OpOperand &operand) {
        return !fill.isScalar(&operand) &&
               fill.payloadUsesValueFromOperand(&operand);
      }))
    return true;
  if (isView(op) || isa<tensor::EmptyOp>(op) ||
      op->hasTrait<OpTrait::ConstantLike>())
    return op->getNumResults() == 1;
  // Sizes are computed outside, where upstream's patterns simplify them.
  return isMemoryEffectFree(op) && op->getNumRegions() == 0 &&
         llvm::all_of(op->getResultTypes(),
                      [](Type type) { return type.isIntOrFloat(); });
}

static bool dependsOnLoop(Value index, unsigned dim) {
  if (auto loop = index.getDefiningOp<linalg::IndexOp>())
    return loop.getDim() == dim;
  Operation *op = index.getDefiningOp();
  return op && llvm::any_of(op->getOperands(), [&](Value operand) {
           return dependsOnLoop(operand, dim);
         });
}

/// Whether the threads of a team had better share each of `op`'s reductions.
static bool sharesReduction(LinalgOp op) {
  int64_t length = getReductionLength(op),
          width = getRowWidth(op->getResult(0));
  if (op->getNumResults() != 1 || width <= 0 ||
      (length >= 0 && length < kMinSharedLength))
    return false;
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  bool goesDown = false;
  for (AffineMap map : op.getIndexingMapsArray())
    goesDown |= map.getNumResults() > 1 &&
                map.isFunctionOfDim(reductions.back()) &&
                !map.getResults().back().isFunctionOfDim(reductions.back());
  op->walk([&](tensor::ExtractOp gather) {
    goesDown |= gather.getIndices().size() > 1 &&
                dependsOnLoop(gather.getIndices().front(), reductions.back());
  });
  return !goesDown || width < kMinColumns;
}

namespace {

/// The ops of one kernel, grown from the last towards their producers.
class Group {
public:
  Group(LinalgOp root, const TargetInfo &target);

  /// Adds `op` if the kernel stays possible, and no work is multiplied.
  bool tryToAdd(LinalgOp op);
  /// Returns the ops that this may have left unused.
  SetVector<Operation *> outline();

private:
  struct State {
    /// In the order of the block.
    SmallVector<Operation *> ops;
    SmallVector<Value> results;
    /// Nothing yet; 0 if an op reads another's other rows.
    std::optional<int64_t> segments;
    bool hasStages = false;

    void addRead(int64_t own) {
      segments =
          own == 0 || segments == 0 ? 0 : std::gcd(segments.value_or(0), own);
    }
    bool needsTeams() const { return hasStages || results.size() > 1; }
  };

  bool addReads(State &next, Value result, Value view) const;
  bool fits(const State &state) const;
  std::optional<int64_t> chooseSegments() const;

  LinalgOp root;
  const TargetInfo &target;
  State state;
};

/// Copies what a value needs into a region, whose arguments take the rest.
struct Importer {
  OpBuilder b;
  ArrayRef<Operation *> ops;
  IRMapping mapping = {};
  SmallVector<Value> inputs = {};

  Value get(Value value) {
    if (mapping.contains(value))
      return mapping.lookup(value);
    Operation *op = value.getDefiningOp();
    if (!op || (!isFree(op) && !llvm::is_contained(ops, op))) {
      inputs.push_back(value);
      mapping.map(value,
                  b.getBlock()->addArgument(value.getType(), value.getLoc()));
      return mapping.lookup(value);
    }
    for (Value operand : getReadValues(op))
      get(operand);
    b.clone(*op, mapping);
    return mapping.lookup(value);
  }
};

} // namespace

Group::Group(LinalgOp root, const TargetInfo &target)
    : root(root), target(target),
      state{{root}, root->getResults(), std::nullopt} {}

/// Accounts for the uses of `view`, which is `result` or a view of it.
bool Group::addReads(State &next, Value result, Value view) const {
  return llvm::all_of(view.getUses(), [&](OpOperand &use) {
    if (isView(use.getOwner()))
      return addReads(next, result, use.getOwner()->getResult(0));
    LinalgOp reader = getReader(use);
    if (!reader || !llvm::is_contained(state.ops, reader)) {
      if (!llvm::is_contained(next.results, result))
        next.results.push_back(result);
      // What is as large as the kernel's result, and leads to other kernels of
      // this kind, is better shared by all of them.
      Operation *user =
          root->getBlock()->findAncestorOpInBlock(*use.getOwner());
      return view == result && root->isBeforeInBlock(user) &&
             (!isa<LinalgOp, FusedGenericOp>(user) ||
              getRowWidth(result) < getRowWidth(root->getResult(0)));
    }
    next.addRead(view == result ? getSegments(use) : 0);
    // A matmul reads each element many times.
    return use.getOwner() != reader || reader.getNumReductionLoops() == 0 ||
           reader.isDpsInit(&use) ||
           reader.getMatchingIndexingMap(&use).getNumResults() ==
               reader.getNumLoops();
  });
}

bool Group::fits(const State &state) const {
  return state.segments > 0 &&
         llvm::all_of(state.results,
                      [](Value result) { return getRowWidth(result) > 0; }) &&
         planRows(state.ops, state.results, *state.segments)
                 .getScratchBytes() <= target.getSharedBytesPerBlock(1);
}

bool Group::tryToAdd(LinalgOp op) {
  State next = state;
  next.ops.insert(next.ops.begin(), op);
  if (llvm::none_of(
          op->getResults(),
          [&](Value result) { return isReadBy(result, state.ops); }) ||
      !llvm::all_of(op->getResults(), [&](Value result) {
        return addReads(next, result, result);
      }))
    return false;
  next.hasStages |= llvm::any_of(op->getResults(), [&](Value result) {
    return isStage(result, next.ops);
  });
  if (next.needsTeams() && !fits(next))
    return false;
  state = next;
  return true;
}

std::optional<int64_t> Group::chooseSegments() const {
  if (state.needsTeams())
    return state.segments.value_or(1);
  State teams = state;
  bool scatters = false;
  for (Operation *op : state.ops)
    op->walk([&](tensor::ExtractOp gather) {
      if (OpOperand &use = gather.getTensorMutable(); isScattered(use)) {
        teams.addRead(getSegments(use));
        scatters = true;
      }
    });
  if (scatters && fits(teams))
    return teams.segments;
  return sharesReduction(root) ? std::optional(getRowWidth(root->getResult(0)))
                               : std::nullopt;
}

SetVector<Operation *> Group::outline() {
  SetVector<Operation *> suspects(llvm::from_range, state.ops);
  ImplicitLocOpBuilder b(root.getLoc(), root);
  IRRewriter rewriter(b);
  auto getEmptyLike = [&](Value tensor) -> Value {
    return tensor::EmptyOp::create(b, cast<RankedTensorType>(tensor.getType()),
                                   getDynamicSizes(b, tensor));
  };
  SmallVector<Value> inits;
  for (Value result : state.results) {
    auto op = result.getDefiningOp<LinalgOp>();
    OpOperand *init =
        op.getDpsInitOperand(cast<OpResult>(result).getResultNumber());
    // A slice that is only written stays the destination, to be filled in
    // place.
    bool isRead =
        op.payloadUsesValueFromOperand(init) || op.getNumReductionLoops() != 0;
    b.setInsertionPoint(op);
    Value empty = getEmptyLike(init->get());
    inits.push_back(!isRead &&
                            init->get().getDefiningOp<tensor::ExtractSliceOp>()
                        ? init->get()
                        : empty);
    if (isRead)
      continue;
    if (Operation *old = init->get().getDefiningOp())
      suspects.insert(old);
    rewriter.modifyOpInPlace(op, [&] { init->set(empty); });
  }

  b.setInsertionPoint(root);
  std::optional<int64_t> segments = chooseSegments();
  auto fused = FusedGenericOp::create(
      b, ValueRange(state.results).getTypes(), ValueRange(), inits,
      segments ? b.getI64IntegerAttr(*segments) : nullptr);
  b.createBlock(&fused.getBodyRegion());
  Importer importer = {b, state.ops};
  YieldOp::create(b, llvm::map_to_vector(state.results, [&](Value result) {
                    return importer.get(result);
                  }));
  fused.getInputsMutable().assign(importer.inputs);
  rewriter.replaceAllUsesWith(state.results, fused.getResults());
  return suspects;
}

static bool isFusable(Operation &op) {
  auto generic = dyn_cast<LinalgOp>(op);
  return generic && generic.hasPureTensorSemantics() && !op.use_empty() &&
         isMemoryEffectFree(&op) &&
         llvm::all_of(op.getResults(), [&](OpResult result) {
           AffineMap map = generic.getIndexingMapMatchingResult(result);
           return map.isProjectedPermutation() &&
                  map.getNumResults() == generic.getNumParallelLoops();
         });
}

/// Grows a kernel from `root`, and erases the ops that it replaces. `left` has
/// the ops of the block that are in no kernel yet.
static void fuse(LinalgOp root, DenseSet<Operation *> &left,
                 const TargetInfo &target) {
  // Each producer has its turn after all that could read it.
  auto isLater = [](Operation *one, Operation *other) {
    return other->isBeforeInBlock(one);
  };
  std::set<Operation *, decltype(isLater)> producers;
  auto addProducers = [&](Operation *reader) {
    for (Value value : getReadValues(reader))
      if (Operation *op = stripViews(value).getDefiningOp();
          left.contains(op) && isFusable(*op) && !isFree(op))
        producers.insert(op);
  };
  Group group(root, target);
  SmallPtrSet<Operation *, 8> members = {root};
  addProducers(root);
  while (!producers.empty()) {
    Operation *op = producers.extract(producers.begin()).value();
    if (group.tryToAdd(cast<LinalgOp>(op))) {
      members.insert(op);
      addProducers(op);
    }
  }
  eraseUnused(group.outline(), [&](Operation *op) {
    bool goes = members.contains(op) || isFree(op);
    if (goes)
      left.erase(op);
    return goes;
  });
}

static void fuse(Block &block, const TargetInfo &target) {
  auto ops = llvm::to_vector_of<Operation *>(block.getOps<LinalgOp>());
  if (ops.empty())
    return;
  DenseSet<Operation *> left(llvm::from_range, ops);
  for (Operation *op : llvm::reverse(ops))
    if (left.contains(op) && isFusable(*op))
      fuse(cast<LinalgOp>(op), left, target);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isFree(&op) && isOpTriviallyDead(&op))
      op.erase();
}

namespace {

struct FuseGenerics : ext::impl::FuseGenericsPassBase<FuseGenerics> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<LinalgOp, FusedGenericOp, FusedMatmulOp>(op))
        return WalkResult::skip();
      for (Region &region : op->getRegions())
        for (Block &block : region)
          fuse(block, *target);
      return WalkResult::advance();
    });
  }
};

} // namespace
