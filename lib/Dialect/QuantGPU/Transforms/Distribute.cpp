//===- Distribute.cpp - A warp's share of a step --------------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "LoadedRecord.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/PanelLayout.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

using ext::RecordAttr;

static constexpr int64_t kFragmentDepth = RecordAttr::kMinGroup;
static constexpr int64_t kFragments = RecordAttr::kDepth / kFragmentDepth;
/// The fragments that meet one panel of the input.
static constexpr int64_t kBatch = 4;

/// The tile family: a batch of finished weights meets all rows at once.
static Value multiplyInWarpgroups(ImplicitLocOpBuilder &b, ContractOp op, Int k,
                                  ArrayRef<LoadedRecord> records) {
  Type batchType =
      VectorType::get({kBatch, 4, 2}, op.getInput().getType().getElementType());
  Value sums = op.getSums();
  for (auto [t, record] : llvm::enumerate(records)) {
    Value own = vector::ExtractOp::create(b, sums, t);
    for (int64_t first = 0; first < kFragments; first += kBatch) {
      Value batch = floatConstant(b, batchType, 0);
      for (int64_t i = 0; i < kBatch; ++i)
        batch =
            vector::InsertOp::create(b, record.getWeights(first + i), batch, i);
      own = WarpgroupMmaOp::create(b, batch, op.getInput(),
                                   k + first * kFragmentDepth, own);
    }
    sums = vector::InsertOp::create(b, own, sums, t);
  }
  return sums;
}

/// An 8-bit input. The tensor cores keep too few bits of a long sum of FP8, so
/// each record's products start from 0, and are scaled and added here. Half a
/// record is decoded while the half before it is multiplied.
static Value multiplyNarrow(ImplicitLocOpBuilder &b, ContractOp op, Int chunk,
                            ArrayRef<LoadedRecord> records) {
  VectorType type = getProductsType(op.getInput().getType());
  Value sums = op.getSums(), products;
  auto addProducts = [&](int64_t t) {
    Value factors = records[t].getNarrowFactors();
    Value done = MmaWaitOp::create(b, type, 0, products).getResult(0);
    for (int64_t r = 0; r < type.getDimSize(0); ++r) {
      Value own = factors, product = vector::ExtractOp::create(b, done, r);
      if (type.getElementType().isInteger())
        product = arith::SIToFPOp::create(b, own.getType(), product);
      if (Value scales = op.getScales()) {
        Value pair = LoadScalesOp::create(b, scales, chunk, 8 * r);
        own = arith::MulFOp::create(
            b, own,
            vector::ShuffleOp::create(b, pair, pair,
                                      ArrayRef<int64_t>{0, 1, 0, 1}));
      }
      SmallVector<int64_t> place = {t, r};
      Value total = vector::FMAOp::create(
          b, product, own, vector::ExtractOp::create(b, sums, place));
      sums = vector::InsertOp::create(b, total, sums, place);
    }
  };
  Int k = chunk * RecordAttr::kDepth;
  for (int64_t t = 0; t < std::ssize(records); ++t) {
    Value first = records[t].getNarrowWeights(0);
    if (t > 0)
      addProducts(t - 1);
    products = NarrowMmaOp::create(b, type, first, op.getInput(), k, nullptr);
    products = NarrowMmaOp::create(b, type, records[t].getNarrowWeights(1),
                                   op.getInput(), k + RecordAttr::kDepth / 2,
                                   products);
    MmaWaitOp::create(b, TypeRange(), 1, ValueRange());
  }
  addProducts(std::ssize(records) - 1);
  return sums;
}

/// The stream family: each warp loads the input's fragments for itself.
static Value multiplyInWarps(ImplicitLocOpBuilder &b, ContractOp op, Int k,
                             ArrayRef<LoadedRecord> records) {
  auto type = cast<FloatType>(op.getInput().getType().getElementType());
  bool onSum = op.getSchedule().getScaling() == ext::Scaling::Sum;
  int64_t rowGroups = op.getSchedule().getRowGroups();
  int64_t perGroup = op.getRecord().getGroup() / kFragmentDepth;
  Type inputType = VectorType::get({2, 2}, type);
  Value ones = floatConstant(b, VectorType::get({4, 2}, type), 1);
  Value nothing = floatConstant(b, VectorType::get(4, b.getF32Type()), 0);

  // These are indexed by record and row group, or by row group.
  auto getPlace = [&](int64_t i) {
    return SmallVector<int64_t, 2>{i / rowGroups, i % rowGroups};
  };
  SmallVector<Value> sums;
  for (int64_t i = 0; i < std::ssize(records) * rowGroups; ++i)
    sums.push_back(vector::ExtractOp::create(b, op.getSums(), getPlace(i)));
  SmallVector<Value> products(sums.size(), nothing);
  SmallVector<Value> inputSums(rowGroups, nothing);
  SmallVector<LoadFragmentsOp> inputs(rowGroups);

  for (int64_t i = 0; i < kFragments; ++i) {
    for (int64_t r = 0; r < rowGroups && i % 2 == 0; ++r)
      inputs[r] =
          LoadFragmentsOp::create(b, inputType, inputType, op.getInput(), r * 8,
                                  k + i * kFragmentDepth);
    auto accumulate = [&](Value weights, MutableArrayRef<Value> into) {
      for (auto [input, sum] : llvm::zip(inputs, into))
        sum = MmaOp::create(b, weights, input->getResult(i % 2), sum);
    };
    if (onSum && op.getRecord().getCode().isInteger())
      accumulate(ones, inputSums);
    for (auto [t, record] : llvm::enumerate(records))
      accumulate(onSum ? record.getCodes(i) : record.getWeights(i),
                 MutableArrayRef(onSum ? products : sums)
                     .slice(t * rowGroups, rowGroups));
    if (!onSum || (i + 1) % perGroup != 0)
      continue;
    for (auto [j, sum] : llvm::enumerate(sums))
      sum = records[j / rowGroups].addGroup(i / perGroup, sum, products[j],
                                            inputSums[j % rowGroups]);
    llvm::fill(products, nothing);
    llvm::fill(inputSums, nothing);
  }

  Value result = op.getSums();
  for (auto [i, sum] : llvm::enumerate(sums))
    result = vector::InsertOp::create(b, sum, result, getPlace(i));
  return result;
}

/// The panel family in warps: the codes and scales go to the tensor cores as
/// they are.
static Value multiplyPanels(ImplicitLocOpBuilder &b, ContractOp op,
                            Int firstRecord) {
  constexpr int64_t kHalfDepth = RecordAttr::kDepth / 2;
  Int lane = getLane(b), zero = Int::i32(b, 0);
  auto load = [&](Value panel, Int byte) -> Value {
    return vector::ExtractOp::create(
        b,
        LoadRecordOp::create(b, VectorType::get(1, b.getI32Type()), panel, zero,
                             zero, byte),
        0);
  };
  Value sums = op.getSums();
  for (int64_t half = 0; half < 2; ++half) {
    // Of `eights` groups of eight lines, from `first`.
    auto loadCodes = [&](Value panel, Int first, int64_t eights) -> Value {
      SmallVector<Value> words;
      for (int64_t r = 0; r < 2 * eights; ++r)
        words.push_back(load(
            panel, getCodeByte({first + Value(lane / 4) + r % eights * 8,
                                lane % 4 * 8 + (half * kHalfDepth +
                                                r / eights * kPieceDepth)})));
      return vector::FromElementsOp::create(
          b, VectorType::get(2 * eights, b.getI32Type()), words);
    };
    auto loadScales = [&](Value panel, Int line) {
      int64_t first = half * kHalfDepth / op.getRecord().getGroup() /
                      kScaleTileColumns * kScaleTileColumns;
      return load(panel,
                  getScaleByte({line + Value(lane / 4), Int::i32(b, first)}) +
                      kPanelCodeBytes);
    };
    SmallVector<std::pair<Value, Value>> weights;
    for (int64_t t = 0; t < op.getSchedule().getRecords(); ++t) {
      Int line = (firstRecord + t) * RecordAttr::kColumns;
      Value codes = loadCodes(op.getRecords(), line, 2);
      weights.emplace_back(
          codes, loadScales(op.getRecords(), line + Value(lane % 2 * 8)));
    }
    for (int64_t r = 0; r < op.getSchedule().getRowGroups(); ++r) {
      Value input = loadCodes(op.getInput(), Int::i32(b, 8 * r), 1),
            scales = loadScales(op.getInput(), Int::i32(b, 8 * r));
      for (auto [t, own] : llvm::enumerate(weights)) {
        SmallVector<int64_t> place = {static_cast<int64_t>(t), r};
        Value before = vector::ExtractOp::create(b, sums, place);
        sums = vector::InsertOp::create(
            b,
            ScaledMmaOp::create(b, before.getType(), own.first, input, before,
                                op.getRecord().getScale(), own.second, scales,
                                half),
            sums, place);
      }
    }
  }
  return sums;
}

static void distribute(ContractOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  WarpShare share = getWarpShare(b, op.getSchedule());
  if (op.getSchedule().getFamily() == ext::Family::Panel)
    return IRRewriter(b).replaceOp(op,
                                   multiplyPanels(b, op, share.firstRecord));
  // Loading everything first frees the weights' slot early.
  SmallVector<LoadedRecord, 2> records;
  for (int64_t t = 0; t < op.getSchedule().getRecords(); ++t)
    records.emplace_back(b, op, share.chunk, share.firstRecord + t);
  if (op.getInput().getType().getElementBytes() == 1)
    return IRRewriter(b).replaceOp(op,
                                   multiplyNarrow(b, op, share.chunk, records));
  Int k = share.chunk * RecordAttr::kDepth;
  IRRewriter(b).replaceOp(op, op.getSchedule().getFamily() == ext::Family::Tile
                                  ? multiplyInWarpgroups(b, op, k, records)
                                  : multiplyInWarps(b, op, k, records));
}

namespace {
struct Distribute : kernel::impl::DistributePassBase<Distribute> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    getOperation().walk([&](ContractOp op) {
      if (op.getSchedule().getFamily() != ext::Family::Panel ||
          !target->hasTensorMemory)
        distribute(op);
    });
  }
};
} // namespace
