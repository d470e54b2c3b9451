//===- Types.cpp - MLIR's types as the runtime's --------------------------===//

#include "quant-opt/Serialization/Types.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

using namespace mlir;
using namespace quant_opt;
using runtime::ElementType;

static bool isContiguous(Type type) {
  if (auto buffer = dyn_cast<MemRefType>(type))
    return buffer.getLayout().isIdentity();
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding();
}

FailureOr<runtime::TensorType> quant_opt::translateType(Type type, Location loc,
                                                        int64_t rowDivisor) {
  if (!isContiguous(type))
    return emitError(loc, "expected a plain ranked tensor, got ") << type;
  auto shaped = cast<ShapedType>(type);
  runtime::TensorType result;
  for (int64_t size : shaped.getShape())
    result.shape.push_back(
        ShapedType::isDynamic(size) ? rowDivisor * runtime::kRows : size);

  Builder b(type.getContext());
  const std::pair<Type, ElementType> known[] = {
      {b.getF16Type(), ElementType::F16},
      {b.getBF16Type(), ElementType::BF16},
      {b.getF32Type(), ElementType::F32},
      {b.getF64Type(), ElementType::F64},
      {b.getI8Type(), ElementType::I8},
      {b.getI16Type(), ElementType::I16},
      {b.getI32Type(), ElementType::I32},
      {b.getI64Type(), ElementType::I64},
      {b.getIntegerType(8, /*isSigned=*/false), ElementType::U8},
      {b.getType<Float8E4M3FNType>(), ElementType::F8E4M3FN},
      {b.getType<Float8E8M0FNUType>(), ElementType::F8E8M0FNU}};
  for (auto [candidate, element] : known) {
    result.element = element;
    if (candidate == shaped.getElementType())
      return result;
  }
  return emitError(loc, "expected elements of ")
         << llvm::to_vector(llvm::make_first_range(known)) << ", got "
         << shaped.getElementType();
}

FailureOr<runtime::TensorType>
quant_opt::translateArgument(BlockArgument argument) {
  auto divisor =
      cast<func::FuncOp>(argument.getOwner()->getParentOp())
          .getArgAttrOfType<IntegerAttr>(argument.getArgNumber(),
                                         ext::QuantExtDialect::kRowDivisorAttr);
  return translateType(argument.getType(), argument.getLoc(),
                       divisor ? divisor.getInt() : 1);
}
