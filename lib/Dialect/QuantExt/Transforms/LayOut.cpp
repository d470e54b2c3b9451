//===- LayOut.cpp - Matmuls over repacked weights -------------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Emit.h"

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

static Value getEmptyLike(ImplicitLocOpBuilder &b, Value input, int64_t depth) {
  return tensor::EmptyOp::create(
      b, {tensor::getMixedSize(b, b.getLoc(), input, 0), b.getIndexAttr(depth)},
      getElementTypeOrSelf(input));
}

static Value padDepth(ImplicitLocOpBuilder &b, Value input) {
  auto type = cast<RankedTensorType>(input.getType());
  int64_t depth = llvm::divideCeilSigned(type.getDimSize(1),
                                         FusedMatmulOp::kDepthMultiple) *
                  FusedMatmulOp::kDepthMultiple;
  if (depth == type.getDimSize(1))
    return input;
  Value zero = floatConstant(b, type.getElementType(), 0);
  Value zeros = linalg::FillOp::create(b, zero, getEmptyLike(b, input, depth))
                    .getResult(0);
  SmallVector<OpFoldResult> offsets(2, b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(2, b.getIndexAttr(1));
  return tensor::InsertSliceOp::create(
      b, input, zeros, offsets, tensor::getMixedSizes(b, b.getLoc(), input),
      strides);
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

/// `input`'s columns as `order` lists them, with zeros in the gaps.
static Value permuteDepth(ImplicitLocOpBuilder &b, Value input, Value order) {
  Value empty =
      getEmptyLike(b, input, cast<ShapedType>(order.getType()).getDimSize(0));
  int64_t depth = cast<ShapedType>(input.getType()).getDimSize(1);
  AffineMap both = b.getMultiDimIdentityMap(2);
  return linalg::GenericOp::create(
             b, empty.getType(), order, empty,
             ArrayRef({both.getSubMap(1), both}),
             SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel),
             [&](OpBuilder &builder, Location loc, ValueRange elements) {
               ImplicitLocOpBuilder b(loc, builder);
               Int k(b, elements[0]);
               Value row = linalg::IndexOp::create(b, 0);
               Value value = tensor::ExtractOp::create(
                   b, input, ValueRange{row, k.min(depth - 1).toIndex()});
               Value zero = floatConstant(b, value.getType(), 0);
               linalg::YieldOp::create(b,
                                       Value((k < depth).select(value, zero)));
             })
      .getResult(0);
}

/// Whether a code times its scale has few enough bits for any 16-bit float.
static bool isBlockScaled(DequantizeOp op) {
  return op && isa<Float4E2M1FNType>(op.getFormat().getCode()) &&
         op.getFormat().getScale().getWidth() == 8;
}

/// The input of a block-scaled matmul, in a 16-bit type that holds it and the
/// weight exactly. Its global scale goes to `factors`.
static Value widenInput(ImplicitLocOpBuilder &b, DequantizeOp input,
                        DequantizeOp weight, SmallVectorImpl<Factor> &factors) {
  FormatAttr format = input.getFormat();
  addFactor(b, factors, input.getGlobal(),
            format.getGlobal() == Global::Divide);
  bool needsRange = isa<Float8E8M0FNUType>(format.getScale()) ||
                    isa<Float8E8M0FNUType>(weight.getFormat().getScale());
  return DequantizeOp::create(
      b, input.getType().clone(needsRange ? b.getBF16Type() : b.getF16Type()),
      input.getCodes(), input.getScales(), /*zeros=*/nullptr, input.getGroups(),
      /*global=*/nullptr,
      FormatAttr::get(b.getContext(), format.getCode(), format.getPacking(),
                      format.getBlock(), format.getScale(), nullptr, 0, nullptr,
                      format.getGroups(), Global::None));
}

static FusedMatmulOp buildFused(ImplicitLocOpBuilder &b, MatmulOp matmul,
                                Value input, RepackOp records,
                                ArrayRef<Factor> factors) {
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
      b, matmul.getType(), input, records, extras, matmul.getInit(),
      records.getRecord(), b.getAffineMapArrayAttr(maps),
      matmul.getScheduleAttr(), false, false);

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

static void layOut(RewriterBase &rewriter, MatmulOp matmul) {
  auto decline = [&](StringRef reason) {
    emitRemark(matmul.getLoc(), "this matmul takes the slow general path: ")
        << reason;
  };
  auto weight = matmul.getWeight().getDefiningOp<DequantizeOp>();
  if (!weight)
    return decline("its weight does not come from quant_ext.dequantize");
  auto quantizedInput = matmul.getInput().getDefiningOp<DequantizeOp>();
  bool bothBlockScaled = isBlockScaled(quantizedInput) && isBlockScaled(weight);
  if (weight.getType().getElementTypeBitWidth() != 16 && !bothBlockScaled)
    return decline("its input is not f16 or bf16");
  FormatAttr format = weight.getFormat();
  int64_t depth = matmul.getInput().getType().getDimSize(1);
  int64_t columns = matmul.getType().getDimSize(1);
  RecordAttr record =
      RepackOp::inferRecord(format, depth, columns, matmul.getTransposed());
  if (!record)
    return decline("its groups are not multiples of 16 along K");

  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  SmallVector<Factor> factors;
  if (!record.getScale())
    addFactor(b, factors, weight.getScales());
  addFactor(b, factors, weight.getGlobal(),
            format.getGlobal() == Global::Divide);
  Value input = bothBlockScaled ? widenInput(b, quantizedInput, weight, factors)
                                : matmul.getInput();
  Value order = weight.getGroups() ? sortGroups(b, weight, record) : nullptr;
  input = order ? permuteDepth(b, input, order) : padDepth(b, input);

  auto shape =
      record.getShape(cast<ShapedType>(input.getType()).getDimSize(1), columns);
  auto records = RepackOp::create(
      b, weight.getLoc(), RankedTensorType::get(shape, b.getI32Type()),
      weight.getCodes(), record.getScale() ? weight.getScales() : nullptr,
      weight.getZeros(), weight.getGroups(), order, format, record, depth,
      columns, matmul.getTransposed());
  rewriter.replaceOp(matmul, buildFused(b, matmul, input, records, factors));
  if (quantizedInput && quantizedInput != weight && quantizedInput->use_empty())
    rewriter.eraseOp(quantizedInput);
  if (weight->use_empty())
    rewriter.eraseOp(weight);
}

namespace {
struct LayOut : ext::impl::LayOutPassBase<LayOut> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](MatmulOp matmul) { layOut(rewriter, matmul); });
  }
};
} // namespace
