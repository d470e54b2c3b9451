//===- BuildDequantize.cpp - A decoding as stored tensors -----------------===//

#include "Decoding.h"

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Real.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;
using namespace quant_opt::raising;

using Evaluate = Matrix::Evaluate;

static Value skipBitcast(Value formula) {
  auto bitcast = formula.getDefiningOp<arith::BitcastOp>();
  return bitcast && bitcast.getIn().getType().isInteger() ? bitcast.getIn()
                                                          : formula;
}

static Real getReal(ImplicitLocOpBuilder &b, Evaluate evaluate, Number number) {
  Value value = evaluate(number.formula);
  if (value.getType().isInteger() && number.isSigned)
    value = arith::SIToFPOp::create(b, b.getF32Type(), value);
  else if (value.getType().isInteger())
    value = arith::UIToFPOp::create(b, b.getF32Type(), value);
  return {b, value};
}

static Real multiply(ImplicitLocOpBuilder &b, Evaluate evaluate,
                     ArrayRef<Factor> factors) {
  Real product = Real::constant(b, 1);
  for (Factor factor : factors) {
    Real value(b, evaluate(factor.formula));
    product = factor.divides ? product / value : product * value;
  }
  return product;
}

namespace {

/// Formats have unsigned codes, so signed ones and their zero points move up by
/// half of their range. They have no offsets, so `code * scale + offset` gets
/// the zero point `-offset / scale`.
class Storer {
public:
  Storer(ImplicitLocOpBuilder &b, const Matrix &matrix, Decoding decoding,
         Type element)
      : b(b), matrix(matrix), decoding(std::move(decoding)), element(element),
        parameters(this->decoding.getParameters()),
        block(matrix.getBlock(parameters)),
        bits(this->decoding.code.bits > 4 ? 8 : this->decoding.code.bits),
        half(this->decoding.code.isSigned ? 1 << (bits - 1) : 0) {}

  Value build();

private:
  bool hasOffset() const { return !decoding.inner.empty(); }
  Real getAddend(ImplicitLocOpBuilder &b, Evaluate evaluate) const;
  Int isFlat(ImplicitLocOpBuilder &b, Evaluate evaluate) const;
  Value pack(Value codes);
  Value storeIntegers(Number number, BlockShape each);
  Value storeGlobal();
  Value storeScales();
  Value storeZeros();

  ImplicitLocOpBuilder &b;
  const Matrix &matrix;
  Decoding decoding;
  Type element;
  SmallVector<Value> parameters;
  BlockShape block;
  unsigned bits;
  int64_t half;

  FloatType scaleType, zeroType;
  PackingAttr packing = PackingAttr::get(b.getContext(), 1, {});
  PackingAttr zeroPacking;
  unsigned zeroOffset = 0;
  Global global = Global::None;
};

} // namespace

Real Storer::getAddend(ImplicitLocOpBuilder &b, Evaluate evaluate) const {
  Real addend = getReal(b, evaluate, decoding.addend);
  return decoding.subtracts ? -addend : addend;
}

/// Whether a block's scale is 0, or so small that its zero point would
/// overflow. Its offset then serves as the scale, of codes that are all 1.
Int Storer::isFlat(ImplicitLocOpBuilder &b, Evaluate evaluate) const {
  Real scale = multiply(b, evaluate, decoding.inner).abs();
  Real limit = scale * (element.isF16() ? 0x1p15 : 0x1p40);
  return {b, arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, limit,
                                   getAddend(b, evaluate).abs())};
}

Value Storer::pack(Value codes) {
  auto type = cast<RankedTensorType>(codes.getType());
  if (bits == 8)
    return codes;
  return PackOp::create(b,
                        type.clone({type.getDimSize(0),
                                    countBlocks(type.getDimSize(1) * bits, 8)},
                                   b.getI8Type()),
                        codes, bits, packing);
}

/// Words of the bits of `number`, for each block of the shape `each`.
Value Storer::storeIntegers(Number number, BlockShape each) {
  Value formula = skipBitcast(number.formula);
  Type type = formula.getType();
  if (!number.isSigned && !hasOffset() &&
      type.getIntOrFloatBitWidth() == bits && (type.isInteger() || bits == 8) &&
      matrix.isStored(formula, each)) {
    // What has just been unpacked need not be packed again.
    Value source = matrix.tracer->getRead(formula)->source;
    auto unpack = source ? source.getDefiningOp<UnpackOp>() : nullptr;
    SmallVector<OpFoldResult> sizes = matrix.getSizes(b, each);
    int64_t length = *getConstantIntValue(sizes[1]) * bits;
    if (unpack && unpack.getBits() == bits && unpack.getPacking() == packing &&
        getElementTypeOrSelf(unpack.getWords()).isInteger(8) &&
        unpack.getType().getDimSize(1) * bits % 8 == 0 && length % 8 == 0)
      return reshape(b, unpack.getWords(),
                     {sizes[0], b.getIndexAttr(length / 8)});
    return pack(matrix.materialize(b, formula, type, each));
  }

  SmallVector<Value> formulas = {formula};
  if (hasOffset())
    llvm::append_range(formulas, parameters);
  return pack(matrix.tabulate(
      b, formulas, each, b.getI8Type(), [&](auto &b, Evaluate evaluate) {
        Value own = evaluate(formula);
        unsigned width = type.getIntOrFloatBitWidth();
        if (!type.isInteger())
          own = arith::BitcastOp::create(b, b.getIntegerType(width), own);
        if (number.isSigned && width < 32)
          own = arith::ExtSIOp::create(b, b.getI32Type(), own);
        Int code = Int(b, own).toI32() + half;
        if (hasOffset())
          code = isFlat(b, evaluate).select(Int::i32(b, 1), code);
        return Value(code.to(b.getI8Type()));
      }));
}

/// Takes a factor that is the same everywhere out of several.
Value Storer::storeGlobal() {
  auto *uniform = llvm::find_if(decoding.outer, [&](Factor factor) {
    return matrix.tracer->isUniform(factor.formula);
  });
  if (decoding.outer.size() + decoding.inner.size() < 2 ||
      uniform == decoding.outer.end())
    return nullptr;
  Factor factor = *uniform;
  decoding.outer.erase(uniform);
  global = factor.divides ? Global::Divide : Global::Multiply;
  Matrix single = {matrix.tracer, {}, matrix.extents, matrix.fixed};
  return reshape(b, single.materialize(b, factor.formula, b.getF32Type()), {});
}

Value Storer::storeScales() {
  auto factors =
      llvm::to_vector(llvm::concat<Factor>(decoding.inner, decoding.outer));
  scaleType = cast<FloatType>(factors.empty() ? element : b.getF32Type());
  if (factors.size() == 1 && !factors[0].divides) {
    Value scale = factors[0].formula;
    Type type = scale.getType();
    if (isPlainFloat(type) &&
        (!hasOffset() || type == decoding.addend.formula.getType()))
      scaleType = cast<FloatType>(type);
    if (!hasOffset() && isa<Float8E4M3FNType, Float8E8M0FNUType>(type)) {
      scaleType = cast<FloatType>(type);
      scale = skipBitcast(scale);
      return matrix.materialize(b, scale, scale.getType(), block);
    }
    if (!hasOffset())
      return matrix.materialize(b, scale, scaleType, block);
  }
  return matrix.tabulate(
      b, parameters, block, scaleType, [&](auto &b, Evaluate evaluate) {
        Real scale = multiply(b, evaluate, decoding.inner);
        if (hasOffset())
          scale = {b, arith::SelectOp::create(b, isFlat(b, evaluate),
                                              getAddend(b, evaluate), scale)};
        return (scale * multiply(b, evaluate, decoding.outer)).to(scaleType);
      });
}

/// The value of `number`, if it is a constant.
static std::optional<double> getConstant(Number number) {
  if (FloatAttr real; matchPattern(number.formula, m_Constant(&real)))
    return real.getValueAsDouble();
  if (APInt whole; matchPattern(number.formula, m_ConstantInt(&whole)))
    return whole.roundToDouble(number.isSigned);
  return std::nullopt;
}

Value Storer::storeZeros() {
  Number addend = decoding.addend;
  std::optional<double> constant = addend.formula ? getConstant(addend) : 0.0;
  if (constant && !hasOffset()) {
    double zero = static_cast<double>(half) +
                  (decoding.subtracts ? *constant : -*constant);
    if (zero >= 0 && zero < (1 << bits) && zero == std::floor(zero)) {
      zeroOffset = static_cast<unsigned>(zero);
      return nullptr;
    }
  }
  Type type = addend.formula.getType();
  if (!hasOffset() && decoding.subtracts) {
    if (type.isInteger() && addend.bits <= bits &&
        addend.isSigned == decoding.code.isSigned) {
      zeroPacking = packing;
      return storeIntegers(addend, block);
    }
    if (isPlainFloat(type) && half == 0) {
      zeroType = cast<FloatType>(type);
      return matrix.materialize(b, addend.formula, type, block);
    }
  }
  // Rounding the quotient costs what the host's own rounding of the product
  // did.
  zeroType =
      cast<FloatType>(hasOffset() && half == 0 ? element : b.getF32Type());
  return matrix.tabulate(
      b, parameters, block, zeroType, [&](auto &b, Evaluate evaluate) {
        Real zero =
            -getAddend(b, evaluate) / multiply(b, evaluate, decoding.inner) +
            static_cast<double>(half);
        return (hasOffset() ? zero.unless(isFlat(b, evaluate), 0.0) : zero)
            .to(zeroType);
      });
}

Value Storer::build() {
  Value codes = storeIntegers(decoding.code, {1, 1});
  Value globalScale = storeGlobal();
  Value scales = storeScales();
  Value zeros = storeZeros();
  Type code = decoding.code.formula.getType();
  auto format = FormatAttr::get(
      b.getContext(),
      code.isInteger() ? b.getIntegerType(bits, /*isSigned=*/false) : code,
      packing, block, scaleType, zeroPacking, zeroOffset, zeroType,
      Groups::None, global);
  auto type = RankedTensorType::get(
      {countValues(matrix.getIndex(0)), countValues(matrix.getIndex(1))},
      element);
  return DequantizeOp::create(b, type, codes, scales, zeros, /*groups=*/nullptr,
                              globalScale, format);
}

Value raising::buildDequantize(ImplicitLocOpBuilder &b, const Matrix &matrix,
                               const Decoding &decoding, Type element) {
  return Storer(b, matrix, decoding, element).build();
}
