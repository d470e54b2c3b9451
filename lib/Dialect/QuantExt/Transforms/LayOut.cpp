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

static Value padDepth(ImplicitLocOpBuilder &b, Value input) {
  auto type = cast<RankedTensorType>(input.getType());
  int64_t depth =
      llvm::alignTo(type.getDimSize(1), FusedMatmulOp::kDepthMultiple);
  if (depth == type.getDimSize(1))
    return input;
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), input);
  Value empty = tensor::EmptyOp::create(b, {sizes[0], b.getIndexAttr(depth)},
                                        type.getElementType());
  Value zero = floatConstant(b, type.getElementType(), 0);
  Value zeros = linalg::FillOp::create(b, zero, empty).getResult(0);
  SmallVector<OpFoldResult> offsets(2, b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(2, b.getIndexAttr(1));
  return tensor::InsertSliceOp::create(b, input, zeros, offsets, sizes,
                                       strides);
}

static void layOut(RewriterBase &rewriter, MatmulOp matmul) {
  auto decline = [&](StringRef reason) {
    emitRemark(matmul.getLoc(), "this matmul takes the slow general path: ")
        << reason;
  };
  auto weight = matmul.getWeight().getDefiningOp<DequantizeOp>();
  if (!weight)
    return decline("its weight does not come from quant_ext.dequantize");
  if (weight.getType().getElementTypeBitWidth() != 16)
    return decline("its input is not f16 or bf16");
  int64_t depth = matmul.getInput().getType().getDimSize(1);
  int64_t columns = matmul.getType().getDimSize(1);
  RecordAttr record =
      RepackOp::inferRecord(weight.getFormat(), depth, matmul.getTransposed());
  if (!record)
    return decline("records hold 4-bit codes with 16-bit scales, in groups "
                   "that are multiples of 16");

  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  Value records = RepackOp::create(
      b, weight.getLoc(),
      RankedTensorType::get(record.getShape(depth, columns), b.getI32Type()),
      weight.getCodes(), weight.getScales(), weight.getZeros(),
      weight.getFormat(), record, depth, columns, matmul.getTransposed());
  auto fused = FusedMatmulOp::create(
      b, matmul.getType(), padDepth(b, matmul.getInput()), records,
      matmul.getExtras(), matmul.getInit(), record,
      b.getAffineMapArrayAttr(matmul.getExtraMaps()), matmul.getScheduleAttr());
  Block *epilogue =
      b.createBlock(&fused.getEpilogue(), {}, b.getF32Type(), b.getLoc());
  for (Value extra : fused.getExtras())
    epilogue->addArgument(getElementTypeOrSelf(extra), b.getLoc());
  YieldOp::create(b, matmul.buildEpilogue(b, epilogue->getArguments()));
  rewriter.replaceOp(matmul, fused);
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
