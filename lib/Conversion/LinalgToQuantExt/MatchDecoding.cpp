//===- MatchDecoding.cpp - Codes, scales and zero points in a formula -----===//

#include "Decoding.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::raising;

static unsigned getWidth(Value value) {
  return value.getType().isIntOrFloat()
             ? value.getType().getIntOrFloatBitWidth()
             : 64;
}

/// The fewest bits that hold `value`, as far as extensions and masks show.
static Number narrow(Value value, bool isSigned) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::ExtUIOp>(op))
    return narrow(op->getOperand(0), false);
  if (isSigned && isa_and_present<arith::ExtSIOp>(op))
    return narrow(op->getOperand(0), true);
  unsigned width = getWidth(value);
  if (APInt constant;
      isa_and_present<arith::AndIOp, arith::ShRUIOp>(op) &&
      matchPattern(op->getOperand(1), m_ConstantInt(&constant))) {
    unsigned bits = isa<arith::AndIOp>(op)
                        ? constant.getActiveBits()
                        : width - constant.getLimitedValue(width);
    if (bits < width)
      return {value, bits, false};
  }
  return {value, width, isSigned};
}

/// The integer that `value` converts, or else the float before any widening.
static Number getNumber(Value value) {
  value = skipWidening(value);
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(op))
    return narrow(op->getOperand(0), isa<arith::SIToFPOp>(op));
  return {value, getWidth(value), false};
}

static bool isCode(Number number) {
  Type type = number.formula.getType();
  return type.isInteger() ? number.bits >= 2 && number.bits <= 8
                          : isa<Float4E2M1FNType, Float8E4M3FNType>(type);
}

bool raising::hasCodes(Value formula) {
  return llvm::any_of(getParts(formula), [](Value part) {
    unsigned bits = narrow(part, false).bits;
    return bits >= 2 && bits <= 8;
  });
}

SmallVector<Value> Decoding::getParameters() const {
  SmallVector<Value> parameters;
  for (Factor factor : llvm::concat<const Factor>(inner, outer))
    parameters.push_back(factor.formula);
  if (addend.formula)
    parameters.push_back(addend.formula);
  return parameters;
}

/// Of the numbers in `formula` that become floats, the one that changes most
/// often: a scale may be a narrow number too.
static Value findConversion(const Tracer &tracer, Value formula) {
  Value best;
  double most = 0;
  for (Value part : getParts(formula)) {
    Operation *op = part.getDefiningOp();
    if (!isa_and_present<arith::SIToFPOp, arith::UIToFPOp,
                         arith::ScalingExtFOp>(op) &&
        !(isa_and_present<arith::ExtFOp>(op) &&
          getWidth(op->getOperand(0)) <= 8))
      continue;
    double count = 1;
    for (auto [size, stride] :
         llvm::zip(tracer.getSizes(), tracer.getStrides(op->getOperand(0))))
      if (stride != 0)
        count *= ShapedType::isDynamic(size) ? 2 : size / stride;
    if (count > most)
      std::tie(best, most) = std::pair(part, count);
  }
  return best;
}

/// A product of a block's scale and a global one falls apart.
static void addFactor(const Tracer &tracer, SmallVectorImpl<Factor> &factors,
                      Factor factor) {
  factor.formula = skipWidening(factor.formula);
  Operation *op = factor.formula.getDefiningOp();
  auto isUniform = [&](Value value) { return tracer.isUniform(value); };
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op) ||
      llvm::count_if(op->getOperands(), isUniform) != 1)
    return factors.push_back(factor);
  addFactor(tracer, factors, {op->getOperand(0), factor.divides});
  addFactor(tracer, factors,
            {op->getOperand(1), factor.divides != isa<arith::DivFOp>(op)});
}

/// Takes in the op that makes a float of the code.
static StringRef matchConversion(Tracer &tracer, Value conversion,
                                 Decoding &decoding) {
  if (auto scaling = conversion.getDefiningOp<arith::ScalingExtFOp>()) {
    ImplicitLocOpBuilder &b = tracer.getBuilder();
    Value scale = skipWidening(scaling.getScale());
    if (!isa<Float8E8M0FNUType>(scale.getType())) {
      if (getWidth(scaling.getScale()) < 16)
        return "arith.scaling_extf takes no 8-bit scale but f8E8M0FNU";
      scale = arith::TruncFOp::create(b, b.getType<Float8E8M0FNUType>(),
                                      scaling.getScale());
    }
    (decoding.addend.formula ? decoding.inner : decoding.outer)
        .push_back({scale});
    decoding.code = {scaling.getIn(), getWidth(scaling.getIn())};
    return {};
  }
  decoding.code = getNumber(conversion);
  auto difference = decoding.code.formula.getDefiningOp<arith::SubIOp>();
  if (!difference || !decoding.code.isSigned || decoding.addend.formula)
    return {};
  Number code = narrow(difference.getLhs(), true),
         zero = narrow(difference.getRhs(), true);
  if (APInt constant;
      matchPattern(zero.formula, m_ConstantInt(&constant)) && zero.isSigned)
    zero.bits = constant.getSignificantBits();
  // Otherwise the difference may wrap.
  if (std::max(code.bits + !code.isSigned, zero.bits + !zero.isSigned) <
          getWidth(difference) ||
      (!code.isSigned && !zero.isSigned &&
       std::max(code.bits, zero.bits) < getWidth(difference))) {
    decoding.code = code;
    decoding.addend = zero;
    decoding.subtracts = true;
  }
  return {};
}

/// Takes in the ops from `value` down to `conversion`.
static StringRef matchArithmetic(const Tracer &tracer, Value value,
                                 Value conversion, Decoding &decoding) {
  constexpr StringLiteral kOther =
      "its weight is neither (code - zero) * scale nor code * scale + offset";
  auto hasCode = [&](Value operand) {
    return getParts(operand).contains(conversion);
  };
  while (value != conversion) {
    Operation *op = value.getDefiningOp();
    if (llvm::count_if(op->getOperands(), hasCode) != 1)
      return kOther;
    bool isFirst = hasCode(op->getOperand(0));
    Value other = op->getOperand(isFirst ? op->getNumOperands() - 1 : 0);
    auto rounding = dyn_cast<arith::TruncFOp>(op);
    if (isa<arith::MulFOp>(op) || (isa<arith::DivFOp>(op) && isFirst)) {
      addFactor(tracer,
                decoding.addend.formula ? decoding.inner : decoding.outer,
                {other, isa<arith::DivFOp>(op)});
    } else if (!decoding.addend.formula &&
               (isa<arith::AddFOp>(op) ||
                (isa<arith::SubFOp>(op) && isFirst))) {
      decoding.addend = getNumber(other);
      decoding.subtracts = isa<arith::SubFOp>(op);
    } else if (!isa<arith::ExtFOp>(op) &&
               (!rounding || rounding.getRoundingmode() ||
                getWidth(rounding) < 16)) {
      return kOther;
    }
    value = op->getOperand(isFirst ? 0 : 1);
  }
  return {};
}

std::optional<Decoding> raising::matchDecoding(Tracer &tracer, Value formula,
                                               StringRef &reason) {
  Value conversion = findConversion(tracer, formula);
  if (!conversion)
    return std::nullopt;
  Decoding decoding;
  StringRef obstacle = matchArithmetic(tracer, formula, conversion, decoding);
  if (obstacle.empty())
    obstacle = matchConversion(tracer, conversion, decoding);
  if (obstacle.empty() && !isCode(decoding.code))
    obstacle =
        "its codes are not integers of 2 to 8 bits, f4E2M1FN or f8E4M3FN";
  if (obstacle.empty() && decoding.addend.formula &&
      !decoding.code.formula.getType().isInteger())
    obstacle = "its codes are floats, and have an offset";
  if (obstacle.empty())
    return decoding;
  reason = obstacle;
  return std::nullopt;
}
