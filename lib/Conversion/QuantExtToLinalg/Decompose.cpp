//===- Decompose.cpp - What each op means ---------------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "Elements.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/RecordLayout.h"
#include "llvm/ADT/TypeSwitch.h"

namespace quant_opt {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using namespace quant_opt::ext;
using utils::IteratorType;

using ElementFn = function_ref<Value(ImplicitLocOpBuilder &, ArrayRef<Int>)>;
using BodyFn = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

/// A generic with one result; `maps` ends with that of `init`.
static Value buildGeneric(ImplicitLocOpBuilder &b, ValueRange inputs,
                          Value init, ArrayRef<AffineMap> maps, BodyFn body) {
  SmallVector<IteratorType> iterators;
  for (unsigned dim = 0; dim < maps.back().getNumDims(); ++dim)
    iterators.push_back(maps.back().isFunctionOfDim(dim)
                            ? IteratorType::parallel
                            : IteratorType::reduction);
  return linalg::GenericOp::create(
             b, init.getType(), inputs, init, maps, iterators,
             [&](OpBuilder &builder, Location loc, ValueRange elements) {
               ImplicitLocOpBuilder nested(loc, builder);
               linalg::YieldOp::create(nested, body(nested, elements));
             })
      .getResult(0);
}

/// Fills `init` with a function of each element's indices.
static Value tabulate(ImplicitLocOpBuilder &b, Value init, ElementFn element) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  return buildGeneric(b, {}, init, b.getMultiDimIdentityMap(rank),
                      [&](ImplicitLocOpBuilder &b, ValueRange) {
                        SmallVector<Int, 3> at;
                        for (int64_t dim = 0; dim < rank; ++dim)
                          at.emplace_back(b, linalg::IndexOp::create(b, dim));
                        return element(b, at);
                      });
}

static Value getEmpty(ImplicitLocOpBuilder &b, RankedTensorType type) {
  return tensor::EmptyOp::create(b, type.getShape(), type.getElementType());
}

static Value decompose(ImplicitLocOpBuilder &b, UnpackOp op) {
  return tabulate(b, getEmpty(b, op.getType()), [&](auto &b, ArrayRef<Int> at) {
    return readCode(b, op.getWords(), op.getBits(), op.getPacking(), at)
        .to(op.getType().getElementType());
  });
}

static Value decompose(ImplicitLocOpBuilder &b, DequantizeOp op) {
  StoredWeight weight = {op.getCodes(), op.getScales(), op.getZeros(),
                         op.getFormat()};
  return tabulate(b, getEmpty(b, op.getType()), [&](auto &b, ArrayRef<Int> at) {
    return convertFloat(b, weight.getValue(b, at),
                        op.getType().getElementType());
  });
}

static Value decompose(ImplicitLocOpBuilder &b, RepackOp op) {
  StoredWeight weight = {op.getCodes(), op.getScales(), op.getZeros(),
                         op.getFormat()};
  RecordAttr record = op.getRecord();
  Value records = getEmpty(b, op.getType());

  // Fills words `first` to `end` of every record with values of `bits` bits.
  // `locate` gives the place in the record that a value belongs to.
  auto fillSection = [&](int64_t first, int64_t end, int64_t bits,
                         function_ref<WeightIndex(Int)> locate,
                         ElementFn read) {
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(b, b.getLoc(), records);
    sizes[2] = b.getIndexAttr(end - first);
    auto offsets = getAsIndexOpFoldResult(b.getContext(), {0, 0, first});
    SmallVector<OpFoldResult> strides(3, b.getIndexAttr(1));
    Value section =
        tensor::ExtractSliceOp::create(b, records, offsets, sizes, strides);
    section = tabulate(b, section, [&](auto &b, ArrayRef<Int> at) {
      Int word = Int::i32(b, 0);
      for (int64_t lane = 0; lane < 32 / bits; ++lane) {
        WeightIndex index = locate(at[2] * (32 / bits) + lane);
        SmallVector<Int, 2> source = {
            (at[0] * RecordAttr::kDepth + index.k).min(op.getDepth() - 1),
            (at[1] * RecordAttr::kColumns + index.column)
                .min(op.getColumns() - 1)};
        if (op.getTransposed())
          std::swap(source[0], source[1]);
        word = word | Int(b, read(b, source)).toI32() << lane * bits;
      }
      return word;
    });
    records = tensor::InsertSliceOp::create(b, section, records, offsets, sizes,
                                            strides);
  };
  auto locateScale = [&](Int number) { return getScaleIndex(record, number); };
  unsigned scaleBits = record.getScale().getWidth();

  fillSection(0, record.getScalesWord(), record.getBits(), getWeightIndex,
              [&](auto &b, ArrayRef<Int> at) { return weight.getCode(b, at); });
  fillSection(record.getScalesWord(), record.getZerosWord(), scaleBits,
              locateScale, [&](auto &b, ArrayRef<Int> at) {
                return arith::BitcastOp::create(b, b.getIntegerType(scaleBits),
                                                weight.getScale(b, at));
              });
  if (record.getZerosWord() < record.getWords())
    fillSection(
        record.getZerosWord(), record.getWords(), record.getBits(), locateScale,
        [&](auto &b, ArrayRef<Int> at) { return weight.getZero(b, at); });
  return records;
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
          .Case<UnpackOp, DequantizeOp, RepackOp, MatmulOp, FusedMatmulOp>(
              [&](auto op) {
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
