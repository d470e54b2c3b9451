//===- FuseEpilogues.cpp - Elementwise ops into matmuls -------------------===//

#include "Source.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/EraseUnused.h"
#include "quant-opt/Support/Generics.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_FUSEEPILOGUESPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

using linalg::GenericOp;

/// Whether each result of `op` is a function of one element of each operand.
static bool isPointwise(Operation *op) {
  auto generic = dyn_cast_if_present<GenericOp>(op);
  if (!generic || !generic.hasPureTensorSemantics() ||
      op->getNumResults() != 1 || !generic.isAllParallelLoops() ||
      generic.hasIndexSemantics() ||
      !generic.getIndexingMapsArray().back().isIdentity() ||
      generic.payloadUsesValueFromOperand(generic.getDpsInitOperand(0)) ||
      !isMemoryEffectFree(op))
    return false;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return llvm::all_of(captured,
                      [](Value value) {
                        return matchPattern(value, m_Constant()) &&
                               !isa<TensorType>(value.getType());
                      }) &&
         llvm::all_of(generic.getIndexingMapsArray(), [](AffineMap map) {
           return map.isProjectedPermutation();
         });
}

namespace {

/// All rows of some columns of a matmul's result, as an operand of a generic.
struct Product {
  FusedMatmulOp matmul;
  int64_t offset;
  Value value;
};

/// Builds the matmul that replaces a generic and its products.
class Fusion {
public:
  Fusion(GenericOp generic, ArrayRef<Product> products)
      : b(generic.getLoc(), generic), generic(generic), products(products),
        columns(cast<ShapedType>(generic.getType(0)).getDimSize(1)) {}

  void run();

private:
  Value addExtra(const Extra &extra);
  Value addProduct(Product product, ValueRange sums);
  Value addOperand(OpOperand &operand);

  /// This builder is outside the new op, and `inner` in its epilogue.
  ImplicitLocOpBuilder b;
  GenericOp generic;
  ArrayRef<Product> products;
  int64_t columns;
  std::unique_ptr<Block> epilogue = std::make_unique<Block>();
  ImplicitLocOpBuilder inner = b;
  SmallVector<Value> extras;
  SmallVector<AffineMap> maps;
};

} // namespace

Value Fusion::addExtra(const Extra &extra) {
  llvm::append_range(extras, extra.values);
  llvm::append_range(maps, extra.maps);
  return epilogue->addArgument(extra.isProduct()
                                   ? b.getF32Type()
                                   : getElementTypeOrSelf(extra.values.front()),
                               b.getLoc());
}

Value Fusion::addProduct(Product product, ValueRange sums) {
  SmallVector<Value> arguments(sums);
  for (Extra extra : product.matmul.getExtraArguments()) {
    for (auto [value, map] : llvm::zip(extra.values, extra.maps)) {
      std::optional<unsigned> dim =
          map.getResultPosition(b.getAffineDimExpr(1));
      if (!dim || product.value == product.matmul.getResult())
        continue;
      SmallVector<OpFoldResult> sizes =
          tensor::getMixedSizes(b, b.getLoc(), value);
      SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
      offsets[*dim] = b.getIndexAttr(product.offset);
      sizes[*dim] = b.getIndexAttr(columns);
      value = tensor::ExtractSliceOp::create(
          b, value, offsets, sizes,
          SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
    }
    arguments.push_back(addExtra(extra));
  }
  return product.matmul.inlineEpilogue(inner, arguments);
}

/// A thin matmul, such as an adapter's second, is summed in the epilogue.
Value Fusion::addOperand(OpOperand &operand) {
  Value value = operand.get();
  AffineMap map = generic.getMatchingIndexingMap(&operand);
  if (!isa<TensorType>(value.getType()))
    value = tensor::FromElementsOp::create(
        b, RankedTensorType::get({}, value.getType()), value);
  auto thin = value.getDefiningOp<MatmulOp>();
  if (!thin || !thin.isThin() || !map.isIdentity() ||
      !llvm::all_equal(thin->getUsers()))
    return addExtra({{value}, {map}});
  SmallVector<Value> arguments = {
      addExtra({{thin.getInput(), thin.getWeight()},
                llvm::to_vector<2>(MatmulOp::getFactorMaps(
                    b.getContext(), thin.getTransposed()))})};
  for (auto [extra, own] : llvm::zip(thin.getExtras(), thin.getExtraMaps()))
    arguments.push_back(addExtra({{extra}, {own}}));
  return thin.buildEpilogue(inner, arguments);
}

void Fusion::run() {
  inner.setInsertionPointToEnd(epilogue.get());
  Product first = products.front(), second = products.back();
  FusedMatmulOp matmul = first.matmul;
  bool isPaired = products.size() == 2 || matmul.getPaired();
  SmallVector<Value> sums;
  for (int i = 0; i < (isPaired ? 2 : 1); ++i)
    sums.push_back(epilogue->addArgument(b.getF32Type(), b.getLoc()));
  DenseMap<Value, Value> finished;
  for (auto [i, product] : llvm::enumerate(products))
    finished[product.value] = addProduct(
        product, products.size() == 2 ? ValueRange(sums[i]) : ValueRange(sums));

  IRMapping mapping;
  for (OpOperand *operand : generic.getDpsInputOperands()) {
    Value element = finished.lookup(operand->get());
    mapping.map(generic.getMatchingBlockArgument(operand),
                element ? element : addOperand(*operand));
  }
  visitUsedValuesDefinedAbove(generic->getRegions(), [&](OpOperand *constant) {
    inner.clone(*constant->get().getDefiningOp(), mapping);
  });
  for (Operation &op : generic.getBody()->without_terminator())
    inner.clone(op, mapping);
  YieldOp::create(
      inner, mapping.lookup(generic.getBody()->getTerminator()->getOperand(0)));

  Value records = matmul.getRecords();
  if (products.size() == 2)
    records = PairRecordsOp::create(
        b,
        RankedTensorType::get(
            matmul.getRecord().getShape(matmul.getDepth(), 2 * columns),
            b.getI32Type()),
        records, second.matmul.getRecords(), first.offset, second.offset,
        columns, matmul.getRecord());
  auto type = cast<RankedTensorType>(generic.getType(0));
  Value init =
      tensor::EmptyOp::create(b, type, getDynamicSizes(b, matmul.getInit()));
  auto fused = FusedMatmulOp::create(
      b, matmul.getLoc(), type, matmul.getInput(), records,
      matmul.getInputScales(), extras, init, matmul.getRecord(),
      b.getAffineMapArrayAttr(maps), matmul.getScheduleAttr(), isPaired,
      matmul.getDiagonal());
  fused.getEpilogue().push_back(epilogue.release());

  generic->replaceAllUsesWith(fused);
  SetVector<Operation *> replaced;
  replaced.insert(generic);
  eraseUnused(std::move(replaced));
}

static std::optional<Product> matchProduct(Value value) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  auto matmul =
      (slice ? slice.getSource() : value).getDefiningOp<FusedMatmulOp>();
  if (!matmul || !slice)
    return matmul ? std::optional(Product{matmul, 0, value}) : std::nullopt;
  Value rows = dyn_cast<Value>(slice.getMixedSizes()[0]);
  if (slice.getType().getRank() != 2 || !slice.hasUnitStride() ||
      slice.getStaticOffset(0) != 0 || slice.isDynamicOffset(1) ||
      slice.isDynamicSize(1) ||
      (rows ? !rows.getDefiningOp<tensor::DimOp>() ||
                  !slice.getSourceType().isDynamicDim(0)
            : slice.getStaticSize(0) != slice.getSourceType().getDimSize(0)))
    return std::nullopt;
  return Product{matmul, slice.getStaticOffset(1), value};
}

/// Whether `generic` is all that reads `value`, and reads it in place.
static bool isOnlyReadBy(Value value, GenericOp generic) {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<tensor::ExtractSliceOp>(user) && use.getOperandNumber() == 0)
      return matchProduct(user->getResult(0)) &&
             isOnlyReadBy(user->getResult(0), generic);
    return user == generic && generic.getMatchingIndexingMap(&use).isIdentity();
  });
}

/// Why the two cannot be neighbouring columns of one weight, or nothing.
static StringRef findObstacle(FusedMatmulOp first, FusedMatmulOp second) {
  if (first.getInput() != second.getInput())
    return "their inputs are rotated or permuted differently";
  if (first.getRecord() != second.getRecord() ||
      first.getSchedule() != second.getSchedule())
    return "their formats or schedules differ";
  for (FusedMatmulOp matmul : {first, second})
    if (matmul.getPaired() || matmul.getDiagonal() || matmul.hasPanels())
      return "their kernels cannot take pairs of columns";
  return {};
}

/// The products that can fuse with `generic`. If there are none, `reason` may
/// say why.
static SmallVector<Product> choose(GenericOp generic, std::string &reason) {
  SmallVector<Product> products;
  for (Value value :
       llvm::SetVector<Value>(llvm::from_range, generic.getInputs())) {
    std::optional<Product> product = matchProduct(value);
    if (!product || product->matmul->getBlock() != generic->getBlock())
      continue;
    if (!isPointwise(generic))
      reason = "it reduces, gathers, or has several results";
    else if (!isOnlyReadBy(product->matmul.getResult(), generic))
      reason =
          "the matmul's result is also needed elsewhere, or in another order";
    else if (ShapedType::isStatic(
                 cast<ShapedType>(generic.getType(0)).getDimSize(1)))
      products.push_back(*product);
  }
  if (products.empty())
    return {};
  llvm::sort(products, [](Product first, Product second) {
    return first.matmul->isBeforeInBlock(second.matmul);
  });

  Product last = products.back();
  if (products.size() == 2 &&
      getSource(products[0].matmul) == getSource(last.matmul)) {
    StringRef obstacle = findObstacle(products[0].matmul, last.matmul);
    if (obstacle.empty())
      return products;
    reason = ("it joins two matmuls, which share a launch instead because " +
              obstacle)
                 .str();
    return {};
  }
  if (last.value == last.matmul.getResult())
    return {last};
  reason =
      "it takes neither all of the matmul's columns nor two slices of them";
  return {};
}

/// Whether `op` is pointwise, and only others of that kind read its result.
static bool isUnused(Operation *op) {
  return isPointwise(op) && llvm::all_of(op->getUsers(), isUnused);
}

namespace {

struct FuseEpilogues : ext::impl::FuseEpiloguesPassBase<FuseEpilogues> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    linalg::populateElementwiseOpsFusionPatterns(
        patterns, [](OpOperand *operand) {
          Operation *producer = operand->get().getDefiningOp();
          // What the last fusion replaced may not be erased yet.
          return isPointwise(producer) && isPointwise(operand->getOwner()) &&
                 llvm::all_of(producer->getUsers(), [&](Operation *user) {
                   return user == operand->getOwner() || isUnused(user);
                 });
        });
    linalg::populateEraseUnusedOperandsAndResultsPatterns(patterns);
    SmallVector<Operation *> ops;
    getOperation().walk([&](GenericOp op) {
      if (isPointwise(op))
        ops.push_back(op);
    });
    (void)applyOpPatternsGreedily(
        ops, std::move(patterns),
        GreedyRewriteConfig().setStrictness(
            GreedyRewriteStrictness::ExistingAndNewOps));

    std::string reason;
    IRRewriter rewriter(&getContext());
    for (bool changed = true; changed;) {
      changed = false;
      // A fusion erases only ops that the walk has left behind.
      getOperation().walk([&](GenericOp generic) {
        SmallVector<Product> products = choose(generic, reason);
        if (products.empty())
          return;
        Fusion(generic, products).run();
        changed = true;
      });
      if (changed)
        (void)runRegionDCE(rewriter, getOperation().getBody());
    }
    getOperation().walk([&](GenericOp generic) {
      reason.clear();
      choose(generic, reason);
      // What follows a reduction, as in a norm, could never have been an
      // epilogue.
      if (!reason.empty() &&
          llvm::none_of(generic.getInputs(), [](Value input) {
            auto producer = input.getDefiningOp<GenericOp>();
            return producer && !producer.isAllParallelLoops();
          }))
        emitRemark(generic.getLoc(),
                   "this op is not fused into a matmul's epilogue: ")
            << reason;
    });
  }
};

} // namespace
