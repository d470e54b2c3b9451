//===- PackSubBytes.cpp - Narrow elements at a function's boundary --------===//

#include "Matrix.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "quant-opt/Conversion/Passes.h"

namespace quant_opt {
#define GEN_PASS_DEF_PACKSUBBYTESPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;
using raising::reshape;

namespace {

/// A tensor's type, at each step to the one in which it is passed.
struct Passing {
  explicit Passing(RankedTensorType type) : own(type), stored(type) {
    if (auto quantized = dyn_cast<quant::QuantizedType>(type.getElementType());
        quantized && quantized.getStorageType())
      stored = type.clone(quantized.getStorageType());
    Type element = stored.getElementType();
    if (element.isSignlessIntOrFloat())
      bits = element.getIntOrFloatBitWidth();
  }

  bool isPacked() const { return bits >= 2 && bits < 8; }
  /// Whether each line along the last dimension fills whole bytes.
  bool hasWholeLines() const {
    return own.getRank() > 0 && own.getShape().back() > 0 &&
           own.getShape().back() * bits % 8 == 0;
  }
  LogicalResult verify(Location loc) const;
  RankedTensorType getPassed() const;
  Value unpack(ImplicitLocOpBuilder &b, Value passed) const;
  Value pack(ImplicitLocOpBuilder &b, Value value) const;

  RankedTensorType own, stored;
  unsigned bits = 0;

private:
  /// The leading dimensions that `toLines` makes rows of: all dynamic ones.
  size_t countRowDims() const {
    ArrayRef<int64_t> shape = own.getShape();
    while (shape.size() > 1 && ShapedType::isStatic(shape.back()))
      shape = shape.drop_back();
    return hasWholeLines() && own.getRank() > 1 ? shape.size() : 0;
  }
  int64_t getRowLength() const {
    return ShapedType::getNumElements(
        own.getShape().drop_front(countRowDims()));
  }
  /// `tensor`, packed or not, as a matrix whose rows start at whole bytes.
  Value toLines(ImplicitLocOpBuilder &b, Value tensor) const;
};

} // namespace

LogicalResult Passing::verify(Location loc) const {
  if (!isPacked() || (!llvm::is_contained(own.getShape(), 0) &&
                      (hasWholeLines() || own.hasStaticShape())))
    return success();
  return emitError(loc, "expected sub-byte elements in a static shape, or in a "
                        "static last dimension that fills whole bytes, got ")
         << own;
}

RankedTensorType Passing::getPassed() const {
  if (!isPacked())
    return stored;
  SmallVector<int64_t> shape(own.getShape());
  if (!hasWholeLines())
    shape = {own.getNumElements()};
  shape.back() = countBlocks(shape.back() * bits, 8);
  return own.clone(shape, IntegerType::get(own.getContext(), 8));
}

Value Passing::toLines(ImplicitLocOpBuilder &b, Value tensor) const {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), tensor);
  auto multiply = [&](ArrayRef<OpFoldResult> factors) {
    Value product = arith::ConstantIndexOp::create(b, 1);
    for (Value factor : getValueOrCreateConstantIndexOp(b, b.getLoc(), factors))
      product = b.createOrFold<arith::MulIOp>(factor, product);
    return getAsOpFoldResult(product);
  };
  size_t split = countRowDims();
  return reshape(b, tensor,
                 {multiply(ArrayRef(sizes).take_front(split)),
                  multiply(ArrayRef(sizes).drop_front(split))});
}

Value Passing::unpack(ImplicitLocOpBuilder &b, Value passed) const {
  Value value = passed;
  if (isPacked()) {
    Value words = toLines(b, passed);
    auto lines = RankedTensorType::get(
        {cast<ShapedType>(words.getType()).getDimSize(0), getRowLength()},
        b.getIntegerType(bits));
    Value codes = UnpackOp::create(b, lines, words, bits,
                                   PackingAttr::get(b.getContext(), 1, {}));
    SmallVector<OpFoldResult> sizes;
    for (auto [dim, size] : llvm::enumerate(own.getShape()))
      sizes.push_back(ShapedType::isStatic(size)
                          ? b.getIndexAttr(size)
                          : tensor::getMixedSize(b, b.getLoc(), passed,
                                                 static_cast<int64_t>(dim)));
    value = b.createOrFold<arith::BitcastOp>(stored, reshape(b, codes, sizes));
  }
  return own == stored ? value : quant::StorageCastOp::create(b, own, value);
}

Value Passing::pack(ImplicitLocOpBuilder &b, Value value) const {
  if (own != stored)
    value = quant::StorageCastOp::create(b, stored, value);
  if (!isPacked())
    return value;
  Value codes = toLines(
      b, b.createOrFold<arith::BitcastOp>(
             RankedTensorType::get(own.getShape(), b.getIntegerType(bits)),
             value));
  auto lines =
      RankedTensorType::get({cast<ShapedType>(codes.getType()).getDimSize(0),
                             countBlocks(getRowLength() * bits, 8)},
                            b.getI8Type());
  Value words = PackOp::create(b, lines, codes, bits,
                               PackingAttr::get(b.getContext(), 1, {}));
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), value);
  sizes.resize(getPassed().getRank());
  sizes.back() = b.getIndexAttr(getPassed().getShape().back());
  return reshape(b, words, sizes);
}

/// Null if a value of `type` is passed as it is.
static std::optional<Passing> getPassing(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return std::nullopt;
  Passing passing(tensor);
  if (!passing.isPacked() && passing.stored == tensor)
    return std::nullopt;
  return passing;
}

static void packConstant(arith::ConstantOp op) {
  auto values = dyn_cast<DenseElementsAttr>(op.getValue());
  std::optional<Passing> passing = getPassing(op.getType());
  if (!values || values.isSplat() || values.empty() || !passing)
    return;
  SmallVector<uint8_t> bytes(passing->getPassed().getNumElements());
  size_t position = 0;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (const APInt &code :
       values.bitcast(b.getIntegerType(passing->bits)).getValues<APInt>())
    for (unsigned bit = 0; bit < passing->bits; ++bit, ++position)
      bytes[position / 8] |= static_cast<uint8_t>(code[bit]) << position % 8;
  Value packed = arith::ConstantOp::create(
      b, DenseElementsAttr::get(passing->getPassed(), ArrayRef(bytes)));
  IRRewriter(b).replaceOp(op, passing->unpack(b, packed));
}

static LogicalResult packSignature(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    std::optional<Passing> passing = getPassing(argument.getType());
    if (!passing)
      continue;
    if (failed(passing->verify(argument.getLoc())))
      return failure();
    auto b = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(),
                                                &function.front());
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(passing->getPassed());
    Value unpacked = passing->unpack(b, argument);
    for (OpOperand *use : uses)
      use->set(unpacked);
  }

  SmallVector<Type> results(function.getResultTypes());
  for (auto [number, type] : llvm::enumerate(results)) {
    std::optional<Passing> passing = getPassing(type);
    if (!passing)
      continue;
    if (failed(passing->verify(function.getLoc())))
      return failure();
    type = passing->getPassed();
    for (auto end : function.getOps<func::ReturnOp>()) {
      ImplicitLocOpBuilder b(end.getLoc(), end);
      end.setOperand(number, passing->pack(b, end.getOperand(number)));
    }
  }
  function.setType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(), results));
  return success();
}

/// Upstream's lowering of the casts takes this for granted.
static WalkResult checkUniform(Operation *op) {
  if (!isa<quant::DequantizeCastOp, quant::QuantizeCastOp>(op))
    return WalkResult::advance();
  Type type = getElementTypeOrSelf(
      isa<quant::QuantizeCastOp>(op) ? op->getResult(0) : op->getOperand(0));
  if (isa<quant::UniformQuantizedType, quant::UniformQuantizedPerAxisType,
          quant::UniformQuantizedSubChannelType>(type))
    return WalkResult::advance();
  return op->emitOpError("expected a !quant.uniform, got ") << type;
}

namespace {

struct PackSubBytes : quant_opt::impl::PackSubBytesPassBase<PackSubBytes> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.walk(checkUniform).wasInterrupted())
      return signalPassFailure();
    function.walk(packConstant);
    if (function.isPublic() && !function.isExternal() &&
        failed(packSignature(function)))
      signalPassFailure();
  }
};

} // namespace
