//===- LayOut.cpp - Matmuls over repacked weights -------------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "Native.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Generics.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_LAYOUTPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

namespace {
/// A scale that commutes with the sum, and so waits for the epilogue.
struct Factor {
  /// A single number, or one for each column.
  Value tensor;
  bool divides;
};
} // namespace

static void addFactor(ImplicitLocOpBuilder &b, SmallVectorImpl<Factor> &factors,
                      Value tensor, bool divides = false) {
  if (!tensor)
    return;
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<ReassociationIndices> merged;
  if (type.getNumElements() > 1)
    merged.push_back({0, 1});
  if (type.getRank() > 0)
    tensor = tensor::CollapseShapeOp::create(b, tensor, merged);
  factors.push_back({tensor, divides});
}

/// A matrix of `depth` columns. Column `k` is column `locate(k)` of `input`, or
/// zeros if that is past its end.
static Value
gatherColumns(ImplicitLocOpBuilder &b, Value input, int64_t depth,
              function_ref<Int(ImplicitLocOpBuilder &, Int)> locate) {
  auto type = cast<RankedTensorType>(input.getType());
  return tabulate(
      b, getEmpty(b, type.clone({type.getDimSize(0), depth}), input),
      [&](auto &b, ArrayRef<Int> at) {
        Int k = locate(b, at[1]);
        Value value = getElement(
            b, input, {at[0], k.min(type.getDimSize(1) - 1).toIndex()});
        return (k < type.getDimSize(1))
            .select(value, floatConstant(b, value.getType(), 0));
      });
}

static Value padDepth(ImplicitLocOpBuilder &b, Value input, int64_t multiple) {
  int64_t depth = cast<ShapedType>(input.getType()).getDimSize(1);
  if (depth % multiple == 0)
    return input;
  return gatherColumns(b, input, countBlocks(depth, multiple) * multiple,
                       [](auto &, Int k) { return k; });
}

/// The order in which each of a record's groups lies within one of `weight`'s.
static Value sortGroups(ImplicitLocOpBuilder &b, DequantizeOp weight,
                        RecordAttr record) {
  FormatAttr format = weight.getFormat();
  unsigned axis = format.getGroupAxis();
  int64_t count = weight.getScales().getType().getDimSize(axis);
  bool isAligned = format.getGroups() == Groups::Even &&
                   format.getBlock()[axis] % record.getGroup() == 0;
  int64_t alignment = isAligned ? 1 : record.getGroup();
  int64_t length = SortGroupsOp::getLength(weight.getType().getDimSize(axis),
                                           count, alignment);
  length = llvm::divideCeilSigned(length, FusedMatmulOp::kDepthMultiple) *
           FusedMatmulOp::kDepthMultiple;
  return SortGroupsOp::create(b, RankedTensorType::get(length, b.getI32Type()),
                              weight.getGroups(), count, alignment);
}

/// The 16-bit type that holds both operands of a block-scaled matmul exactly,
/// without their global scales.
static Type getWideType(DequantizeOp input, DequantizeOp weight) {
  Builder b(input);
  bool needsRange = isa<Float8E8M0FNUType>(input.getFormat().getScale()) ||
                    isa<Float8E8M0FNUType>(weight.getFormat().getScale());
  return needsRange ? b.getBF16Type() : b.getF16Type();
}

namespace {

/// The operands of a `fused_matmul`.
struct Operands {
  Value input;
  Value records;
  RecordAttr record;
  SmallVector<Factor> factors;
};

} // namespace

static Value repackDense(ImplicitLocOpBuilder &b,
                         TypedValue<RankedTensorType> weight, bool transposed) {
  int64_t depth = weight.getType().getDimSize(transposed ? 1 : 0);
  int64_t columns = weight.getType().getDimSize(transposed ? 0 : 1);
  RecordAttr record = RecordAttr::getDense(weight.getType().getElementType());
  return RepackOp::create(
      b, RankedTensorType::get(record.getShape(depth, columns), b.getI32Type()),
      weight, nullptr, nullptr, nullptr, nullptr, nullptr, record, depth,
      columns, transposed);
}

static Value repackPanels(ImplicitLocOpBuilder &b, DequantizeOp operand,
                          RecordAttr record, bool transposed, bool isWeight) {
  ArrayRef<int64_t> shape = operand.getType().getShape();
  auto panels = record.getPanelsShape(shape[transposed ? 1 : 0],
                                      shape[transposed ? 0 : 1]);
  return RepackPanelsOp::create(
      b, RankedTensorType::get(panels, b.getI32Type()), operand.getCodes(),
      operand.getScales(), operand.getFormat(), shape, transposed, isWeight);
}

static FusedMatmulOp buildFused(ImplicitLocOpBuilder &b, MatmulOp matmul,
                                const Operands &operands) {
  ArrayRef<Factor> factors = operands.factors;
  SmallVector<Value> extras;
  SmallVector<AffineMap> maps;
  for (Factor factor : factors) {
    extras.push_back(factor.tensor);
    maps.push_back(AffineMap::getMinorIdentityMap(
        2, cast<ShapedType>(factor.tensor.getType()).getRank(),
        b.getContext()));
  }
  llvm::append_range(extras, matmul.getExtras());
  llvm::append_range(maps, matmul.getExtraMaps());
  auto fused = FusedMatmulOp::create(
      b, matmul.getType(), operands.input, operands.records,
      /*input_scales=*/nullptr, extras, matmul.getInit(), operands.record,
      b.getAffineMapArrayAttr(maps), matmul.getScheduleAttr(), /*paired=*/false,
      /*diagonal=*/false);

  Block *epilogue =
      b.createBlock(&fused.getEpilogue(), {}, b.getF32Type(), b.getLoc());
  SmallVector<Value> arguments = {epilogue->getArgument(0)};
  for (auto [i, extra] : llvm::enumerate(extras)) {
    Value element =
        epilogue->addArgument(getElementTypeOrSelf(extra), b.getLoc());
    if (i >= factors.size()) {
      arguments.push_back(element);
      continue;
    }
    element = convertFloat(b, element, b.getF32Type());
    // One division serves all of a thread's results.
    if (factors[i].divides)
      element = arith::DivFOp::create(b, floatConstant(b, element.getType(), 1),
                                      element);
    arguments[0] = arith::MulFOp::create(b, arguments[0], element);
  }
  YieldOp::create(b, matmul.buildEpilogue(b, arguments));
  return fused;
}

static void addGlobal(ImplicitLocOpBuilder &b, Operands &operands,
                      DequantizeOp op) {
  addFactor(b, operands.factors, op.getGlobal(),
            op.getFormat().getGlobal() == Global::Divide);
}

static void repack(ImplicitLocOpBuilder &b, MatmulOp matmul,
                   DequantizeOp weight, Operands &operands) {
  RecordAttr record = operands.record;
  if (!record.getScale())
    addFactor(b, operands.factors, weight.getScales());
  addGlobal(b, operands, weight);
  Value order = weight.getGroups() ? sortGroups(b, weight, record) : nullptr;
  operands.input =
      !order ? padDepth(b, operands.input, FusedMatmulOp::kDepthMultiple)
             : gatherColumns(b, operands.input,
                             cast<ShapedType>(order.getType()).getDimSize(0),
                             [&](auto &b, Int k) {
                               return Int(b, getElement(b, order, k));
                             });
  int64_t columns = matmul.getType().getDimSize(1);
  auto shape = record.getShape(
      cast<ShapedType>(operands.input.getType()).getDimSize(1), columns);
  operands.records = RepackOp::create(
      b, weight.getLoc(), RankedTensorType::get(shape, b.getI32Type()),
      weight.getCodes(), record.getScale() ? weight.getScales() : nullptr,
      weight.getZeros(), weight.getGroups(), order, weight.getFormat(), record,
      matmul.getInput().getType().getDimSize(1), columns,
      matmul.getTransposed());
}

static std::optional<Operands> prepare(ImplicitLocOpBuilder &b, MatmulOp matmul,
                                       const TargetInfo &target) {
  auto weight = matmul.getWeight().getDefiningOp<DequantizeOp>();
  auto input = matmul.getInput().getDefiningOp<DequantizeOp>();
  Operands operands = {
      matmul.getInput(), nullptr, getNativeRecord(matmul, target), {}};
  if (operands.record) {
    addGlobal(b, operands, weight);
    addGlobal(b, operands, input);
    operands.input = repackPanels(b, input, operands.record,
                                  /*transposed=*/true, /*isWeight=*/false);
    operands.records = repackPanels(b, weight, operands.record,
                                    matmul.getTransposed(), /*isWeight=*/true);
    return operands;
  }

  RankedTensorType type = matmul.getWeight().getType();
  bool bothBlockScaled = input && weight && input.getFormat().isBlockScaled() &&
                         weight.getFormat().isBlockScaled();
  if ((!weight && matmul.isThin() && !matmul.getSchedule()) ||
      type.getNumElements() == 0)
    return std::nullopt;

  Type element =
      bothBlockScaled ? getWideType(input, weight) : type.getElementType();
  if (weight)
    operands.record = RepackOp::inferRecord(
        weight.getFormat(), matmul.getInput().getType().getDimSize(1),
        matmul.getType().getDimSize(1), matmul.getTransposed(),
        element.isBF16());
  if (type.getElementTypeBitWidth() != 16 &&
      !(bothBlockScaled && operands.record)) {
    emitRemark(matmul.getLoc(), "this matmul takes the slow general path: its "
                                "input is not f16 or bf16");
    return std::nullopt;
  }
  if (!operands.record) {
    if (weight)
      emitRemark(matmul.getLoc(), "this matmul's weight is kept in 16 bits: "
                                  "its groups are not multiples of 16 along K");
    return Operands{
        padDepth(b, matmul.getInput(), FusedMatmulOp::kDepthMultiple),
        repackDense(b, matmul.getWeight(), matmul.getTransposed()),
        RecordAttr::getDense(type.getElementType()),
        {}};
  }
  if (bothBlockScaled) {
    addGlobal(b, operands, input);
    operands.input = DequantizeOp::create(
        b, input.getType().clone(element), input.getCodes(), input.getScales(),
        /*zeros=*/nullptr, input.getGroups(),
        /*global=*/nullptr, input.getFormat().withoutGlobal());
  }
  repack(b, matmul, weight, operands);
  return operands;
}

static void layOut(MatmulOp matmul, const TargetInfo &target) {
  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  std::optional<Operands> operands = prepare(b, matmul, target);
  if (!operands)
    return;
  SetVector<Value> factors(llvm::from_range,
                           matmul->getOperands().take_front(2));
  IRRewriter rewriter(b);
  rewriter.replaceOp(matmul, buildFused(b, matmul, *operands));
  for (Value factor : factors)
    if (auto unused = factor.getDefiningOp<DequantizeOp>();
        unused && unused->use_empty())
      rewriter.eraseOp(unused);
}

/// Rounds of scattered pairs are slow in any memory, but together they are one
/// small matrix for each group: the rotation of the identity.
static void layOut(RotateGivensOp op) {
  constexpr int64_t kBlock = RecordAttr::kDepth;
  RankedTensorType type = op.getType();
  if (type.getElementTypeBitWidth() != 16 || kBlock % op.getGroup() != 0)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value identity =
      tabulate(b, getEmpty(b, type.clone({kBlock, type.getDimSize(1)})),
               [&](auto &b, ArrayRef<Int> at) {
                 return (at[1] % kBlock)
                     .equals(at[0])
                     .select(floatConstant(b, type.getElementType(), 1),
                             floatConstant(b, type.getElementType(), 0));
               });
  auto blocks =
      RotateGivensOp::create(b, identity.getType(), identity, op.getPairs(),
                             op.getAngles(), op.getScales(), op.getGroup());
  Value input = padDepth(b, op.getInput(), kBlock),
        records = repackDense(b, blocks.getResult(), /*transposed=*/false);
  auto fused = FusedMatmulOp::create(
      b, type, input, records, /*input_scales=*/nullptr, ValueRange(),
      getEmpty(b, type, op.getInput()),
      RecordAttr::getDense(type.getElementType()), b.getAffineMapArrayAttr({}),
      /*schedule=*/nullptr, /*paired=*/false, /*diagonal=*/true);
  Block *epilogue =
      b.createBlock(&fused.getEpilogue(), {}, b.getF32Type(), b.getLoc());
  YieldOp::create(
      b, convertFloat(b, epilogue->getArgument(0), type.getElementType()));
  IRRewriter(b).replaceOp(op, fused);
}

namespace {

struct LayOut : ext::impl::LayOutPassBase<LayOut> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<TargetInfo> target = lookupTarget(getOperation(), chip);
    if (failed(target))
      return signalPassFailure();
    getOperation().walk([&](MatmulOp matmul) { layOut(matmul, *target); });
    getOperation().walk([](RotateGivensOp op) {
      if (llvm::none_of(op->getUsers(), llvm::IsaPred<RepackOp>))
        layOut(op);
    });
  }
};

} // namespace
