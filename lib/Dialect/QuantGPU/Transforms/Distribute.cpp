//===- Distribute.cpp - A warp's share of a step --------------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/RecordLayout.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

using ext::RecordAttr;

/// A fragment is 16 of K, and the fragments of a record are loaded four at
/// once.
static constexpr int64_t kFragmentDepth = 16;
static constexpr int64_t kFragments = RecordAttr::kDepth / kFragmentDepth;
static constexpr int64_t kBatch = 4;

namespace {
/// A lane's share of one record, in registers, and what can be made of it.
class LoadedRecord {
public:
  LoadedRecord(ImplicitLocOpBuilder &b, ContractOp op, Int chunk, Int index);

  /// `bias + unit * code`, for the codes of fragment `i`.
  Value getCodes(int64_t i, bool subnormal) const {
    return decode(vector::ExtractOp::create(b, batches[i / kBatch], i % kBatch),
                  subnormal);
  }

  /// The finished weights of fragment `i`. The biases cancel exactly.
  Value getWeights(int64_t i) const;

  /// Adds one group's share to `sums`, from the products of its raw codes and
  /// the plain sum of the input:
  ///
  ///   sums + (products - zero * inputSum) * scale / unit
  Value addGroup(int64_t group, Value sums, Value products, Value inputSum,
                 bool subnormal) const;

private:
  Value decode(Value word, bool subnormal) const {
    return DecodeOp::create(b, VectorType::get({4, 2}, type), word, record,
                            subnormal);
  }
  /// The zero points of a lane's two columns, as a word's first two codes.
  Int getZeroCodes(int64_t group) const;
  /// The scales of a lane's two columns.
  Value getScales(int64_t group, Type element) const;

  ImplicitLocOpBuilder &b;
  RecordAttr record;
  FloatType type;
  SmallVector<Value> batches;
  Value scales;
  Value zeros;
};
} // namespace

LoadedRecord::LoadedRecord(ImplicitLocOpBuilder &b, ContractOp op, Int chunk,
                           Int index)
    : b(b), record(op.getRecord()),
      type(cast<FloatType>(op.getInput().getType().getElementType())) {
  auto load = [&](int64_t count, unsigned bits, Int byte) {
    return LoadRecordOp::create(b,
                                VectorType::get(count, b.getIntegerType(bits)),
                                op.getRecords(), chunk, index, byte);
  };
  Int lane = getLane(b);
  Int column = lane / 4 * 2;
  for (int64_t i = 0; i < kFragments; i += kBatch) {
    Int code = getCodeNumber({lane % 4 * 2 + i * kFragmentDepth, column});
    batches.push_back(load(kBatch, 32, code * record.getBits() / 8));
  }
  Int scale = getScaleNumber(record, {Int::i32(b, 0), column});
  scales = load(record.getGroups(), 32, scale * 2 + record.getScalesWord() * 4);
  if (!record.getZero())
    zeros = load(record.getGroups(), 2 * record.getBits(),
                 scale * record.getBits() / 8 + record.getZerosWord() * 4);
}

Int LoadedRecord::getZeroCodes(int64_t group) const {
  if (std::optional<unsigned> zero = record.getZero())
    return Int::i32(b, *zero << record.getBits() | *zero);
  return Int(b, vector::ExtractOp::create(b, zeros, group)).toI32();
}

Value LoadedRecord::getScales(int64_t group, Type element) const {
  Value word = vector::ShuffleOp::create(b, scales, scales, ArrayRef(group));
  Value pair =
      vector::BitCastOp::create(b, VectorType::get(2, record.getScale()), word);
  return convertFloat(b, pair, element);
}

Value LoadedRecord::getWeights(int64_t i) const {
  int64_t group = i * kFragmentDepth / record.getGroup();
  Value codes = getCodes(i, /*subnormal=*/false);
  Value zero = decode(getZeroCodes(group) * 0x10001, /*subnormal=*/false);
  Value pair = getScales(group, type);
  Value weights = codes;
  for (int64_t r = 0; r < 4; ++r) {
    int64_t column = r % 2;
    Value centered =
        arith::SubFOp::create(b, vector::ExtractOp::create(b, codes, r),
                              vector::ExtractOp::create(b, zero, column));
    Value scale =
        vector::ShuffleOp::create(b, pair, pair, ArrayRef({column, column}));
    weights = vector::InsertOp::create(
        b, arith::MulFOp::create(b, centered, scale), weights, r);
  }
  return weights;
}

Value LoadedRecord::addGroup(int64_t group, Value sums, Value products,
                             Value inputSum, bool subnormal) const {
  Type f32 = b.getF32Type();
  Value zeroFragment = decode(getZeroCodes(group), subnormal);
  Value pair = getScales(group, f32);
  SmallVector<Value> negatedZeros, factors;
  for (int64_t column = 0; column < 2; ++column) {
    Value zero = vector::ExtractOp::create(b, zeroFragment,
                                           ArrayRef<int64_t>{column, 0});
    negatedZeros.append(2,
                        arith::NegFOp::create(b, convertFloat(b, zero, f32)));
    double unit = getCodeField(record, type, column, subnormal).unit;
    factors.append(2, b.createOrFold<arith::MulFOp>(
                          vector::ExtractOp::create(b, pair, column),
                          floatConstant(b, f32, 1 / unit)));
  }
  auto spread = [&](ValueRange elements) {
    return vector::FromElementsOp::create(b, sums.getType(), elements);
  };
  Value centered =
      vector::FMAOp::create(b, spread(negatedZeros), inputSum, products);
  return vector::FMAOp::create(b, centered, spread(factors), sums);
}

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

/// The stream family: each warp loads the input's fragments for itself.
static Value multiplyInWarps(ImplicitLocOpBuilder &b, ContractOp op, Int k,
                             ArrayRef<LoadedRecord> records) {
  auto type = cast<FloatType>(op.getInput().getType().getElementType());
  bool onSum = op.getSchedule().getScaling() == ext::Scaling::Sum;
  bool subnormal = hasUsefulSubnormals(type);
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
    if (onSum)
      accumulate(ones, inputSums);
    for (auto [t, record] : llvm::enumerate(records))
      accumulate(onSum ? record.getCodes(i, subnormal) : record.getWeights(i),
                 MutableArrayRef(onSum ? products : sums)
                     .slice(t * rowGroups, rowGroups));
    if (!onSum || (i + 1) % perGroup != 0)
      continue;
    for (auto [j, sum] : llvm::enumerate(sums))
      sum = records[j / rowGroups].addGroup(
          i / perGroup, sum, products[j], inputSums[j % rowGroups], subnormal);
    llvm::fill(products, nothing);
    llvm::fill(inputSums, nothing);
  }

  Value result = op.getSums();
  for (auto [i, sum] : llvm::enumerate(sums))
    result = vector::InsertOp::create(b, sum, result, getPlace(i));
  return result;
}

static void distribute(ContractOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  WarpShare share = getWarpShare(b, op.getSchedule());
  // Loading everything first frees the weights' slot early.
  SmallVector<LoadedRecord, 2> records;
  for (int64_t t = 0; t < op.getSchedule().getRecords(); ++t)
    records.emplace_back(b, op, share.chunk, share.firstRecord + t);
  Int k = share.chunk * RecordAttr::kDepth;
  IRRewriter(b).replaceOp(op, op.getSchedule().getFamily() == ext::Family::Tile
                                  ? multiplyInWarpgroups(b, op, k, records)
                                  : multiplyInWarps(b, op, k, records));
}

namespace {
struct Distribute : kernel::impl::DistributePassBase<Distribute> {
  void runOnOperation() override { getOperation().walk(distribute); }
};
} // namespace
