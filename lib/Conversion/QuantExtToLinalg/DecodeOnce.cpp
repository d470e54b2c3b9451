//===- DecodeOnce.cpp - Dense records in a temporary ----------------------===//

#include "Elements.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "quant-opt/Conversion/Passes.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Plans.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Target/RecordLayout.h"

namespace quant_opt {
#define GEN_PASS_DEF_DECODEONCEPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// Word `at` of the `dense` records that hold what `matmul`'s own do.
static Value decodeWord(ImplicitLocOpBuilder &b, FusedMatmulOp matmul,
                        RecordAttr dense, ArrayRef<Int> at) {
  LaneWord own = getLaneWord(dense, at[2]);
  return packWord(dense, own.word, [&](Int number, int64_t half) {
    WeightIndex index = getWeightIndex({own.lane, number, Int::index(b, half)});
    RecordElement element =
        readRecords(b, matmul.getRecords(), matmul.getRecord(),
                    at[0] * RecordAttr::kDepth + Value(index.k),
                    at[1] * RecordAttr::kColumns + Value(index.column));
    return getBits(b, convertFloat(b, element.getValue(b, matmul.getRecord()),
                                   dense.getCode()));
  });
}

static LogicalResult decodeOnce(FusedMatmulOp matmul) {
  Type input = matmul.getInput().getType().getElementType();
  if (!matmul.getResult() || !isa<Float16Type, BFloat16Type>(input))
    return matmul.emitOpError("expected a tensor of f16 or bf16 as the input "
                              "of a weight that is decoded once");
  // Nothing may come between the ops of a launch.
  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  b.setInsertionPointToStart(matmul->getBlock());
  if (matmul.getRecords().getParentBlock() == matmul->getBlock())
    b.setInsertionPointAfterValue(matmul.getRecords());

  RecordAttr dense = RecordAttr::getDense(input);
  SmallVector<int64_t> shape(matmul.getRecords().getType().getShape());
  shape.back() = dense.getWords();
  Value records =
      tabulate(b, getEmpty(b, RankedTensorType::get(shape, b.getI32Type())),
               [&](auto &b, ArrayRef<Int> at) {
                 return decodeWord(b, matmul, dense, at);
               });
  // A lane's run is one fragment, whose codes and scales lie together.
  withThreadTile(records, {1, 1, getRunWords(dense)});
  IRRewriter(b).modifyOpInPlace(matmul, [&] {
    matmul.getRecordsMutable().assign(records);
    matmul.setRecordAttr(dense);
    matmul->removeAttr(kDecodeOnceAttr);
  });
  return success();
}

namespace {
struct DecodeOnce : quant_opt::impl::DecodeOncePassBase<DecodeOnce> {
  void runOnOperation() override {
    getOperation().walk([&](FusedMatmulOp matmul) {
      if (matmul->hasAttr(kDecodeOnceAttr) && failed(decodeOnce(matmul)))
        signalPassFailure();
    });
  }
};
} // namespace
