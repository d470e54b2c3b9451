//===- Decompose.cpp - What each op means ---------------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "Elements.h"
#include "Generics.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Support/Emit.h"
#include "llvm/ADT/TypeSwitch.h"

namespace quant_opt {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using namespace quant_opt::ext;

static Value decompose(ImplicitLocOpBuilder &b, UnpackOp op) {
  return tabulate(b, getEmpty(b, op.getType(), op.getWords()),
                  [&](auto &b, ArrayRef<Int> at) {
                    return readCode(b, op.getWords(), op.getBits(),
                                    op.getPacking(), at)
                        .to(op.getType().getElementType());
                  });
}

static Value decompose(ImplicitLocOpBuilder &b, DequantizeOp op) {
  StoredWeight weight = {
      {op.getCodes(), op.getScales(), op.getZeros(), op.getGroups()},
      op.getFormat()};
  return tabulate(b, getEmpty(b, op.getType(), op.getCodes()),
                  [&](auto &b, ArrayRef<Int> at) {
                    return convertFloat(b,
                                        weight.getValue(b, at, op.getGlobal()),
                                        op.getType().getElementType());
                  });
}

/// The f32 product, of the shape of `like`. The innermost loop walks the weight
/// in memory order.
static Value multiply(ImplicitLocOpBuilder &b, Value input, Value weight,
                      bool transposed, Value like) {
  Type f32 = b.getF32Type();
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), like), f32);
  Value zeros =
      linalg::FillOp::create(b, floatConstant(b, f32, 0), empty).getResult(0);
  unsigned k = transposed ? 2 : 1, n = transposed ? 1 : 2;
  auto getMap = [&](unsigned first, unsigned second) {
    return AffineMap::getMultiDimMapWithTargets(3, {first, second},
                                                b.getContext());
  };
  return buildGeneric(b, {input, weight}, zeros,
                      {getMap(0, k), getMap(1, 2), getMap(0, n)},
                      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                        Value x = convertFloat(b, elements[0], f32);
                        Value w = convertFloat(b, elements[1], f32);
                        return arith::AddFOp::create(
                            b, elements[2], arith::MulFOp::create(b, x, w));
                      });
}

/// Turns `sums` into results; `epilogue` gets a sum, then the extras' elements.
static Value finish(ImplicitLocOpBuilder &b, Value sums, ValueRange extras,
                    ArrayRef<AffineMap> extraMaps, Value init,
                    BodyFn epilogue) {
  SmallVector<Value> inputs = {sums};
  llvm::append_range(inputs, extras);
  SmallVector<AffineMap> maps(2, b.getMultiDimIdentityMap(2));
  maps.insert(maps.begin() + 1, extraMaps.begin(), extraMaps.end());
  return buildGeneric(b, inputs, init, maps,
                      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                        return epilogue(b, elements.drop_back());
                      });
}

static Value decompose(ImplicitLocOpBuilder &b, MatmulOp op) {
  Value sums = multiply(b, op.getInput(), op.getWeight(), op.getTransposed(),
                        op.getInit());
  return finish(b, sums, op.getExtras(), op.getExtraMaps(), op.getInit(),
                [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                  return op.buildEpilogue(b, elements);
                });
}

static Value decompose(ImplicitLocOpBuilder &b, FusedMatmulOp op) {
  Value empty = tensor::EmptyOp::create(
      b,
      {b.getIndexAttr(op.getDepth()),
       tensor::getMixedSize(b, b.getLoc(), op.getInit(), 1)},
      b.getF32Type());
  Value weight = tabulate(b, empty, [&](auto &b, ArrayRef<Int> at) {
    return readRecords(b, op.getRecords(), op.getRecord(), at[0], at[1]);
  });
  Value sums =
      multiply(b, op.getInput(), weight, /*transposed=*/false, op.getInit());
  return finish(b, sums, op.getExtras(),
                llvm::to_vector(op.getMaps().getAsValueRange<AffineMapAttr>()),
                op.getInit(),
                [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                  return op.inlineEpilogue(b, elements);
                });
}

namespace {
struct Decompose : quant_opt::impl::DecomposePassBase<Decompose> {
  using Base::Base;
  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      if (keepFused && isa<FusedMatmulOp>(op))
        return;
      TypeSwitch<Operation *>(op)
          .Case<UnpackOp, DequantizeOp, SortGroupsOp, RepackOp, MatmulOp,
                FusedMatmulOp>([&](auto op) {
            if (op->getNumResults() == 0) {
              op.emitOpError("expected tensors, got buffers");
              return signalPassFailure();
            }
            ImplicitLocOpBuilder b(op.getLoc(), op);
            IRRewriter(b).replaceOp(op, decompose(b, op));
          });
    });
  }
};
} // namespace
