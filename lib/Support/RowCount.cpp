//===- RowCount.cpp - Sizes in terms of the row count ---------------------===//

#include "quant-opt/Support/RowCount.h"

#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using Bounds = ValueBoundsConstraintSet;

/// Looks for an argument's dynamic size that equals `size`, which lies near
/// `value`.
static std::optional<int64_t> matchArgument(Value value,
                                            const Bounds::Variable &size) {
  auto function = value.getParentRegion()->getParentOfType<func::FuncOp>();
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    for (int64_t i = 0; type && i < type.getRank(); ++i)
      if (type.isDynamicDim(i) &&
          Bounds::compare(size, Bounds::EQ, {argument, i})) {
        auto divisor = function.getArgAttrOfType<IntegerAttr>(
            argument.getArgNumber(),
            quant_opt::ext::QuantExtDialect::kRowDivisorAttr);
        return divisor ? divisor.getInt() : 1;
      }
  }
  return std::nullopt;
}

static std::optional<int64_t> getDivisor(Value buffer, int64_t dim) {
  if (auto alloc = buffer.getDefiningOp<memref::AllocOp>())
    return quant_opt::getRowDivisor(
        alloc.getDynamicSizes()[alloc.getType().getDynamicDimIndex(dim)]);
  // Upstream's bounds do not look through a collapse of ones.
  if (auto collapse = buffer.getDefiningOp<memref::CollapseShapeOp>()) {
    auto merged = llvm::filter_to_vector(
        collapse.getReassociationIndices()[dim],
        [&](int64_t i) { return collapse.getSrcType().getDimSize(i) != 1; });
    if (merged.size() == 1)
      return getDivisor(collapse.getSrc(), merged.front());
  }
  return matchArgument(buffer, {buffer, dim});
}

std::optional<int64_t> quant_opt::getRowDivisor(Value size) {
  if (auto quotient = size.getDefiningOp<arith::CeilDivUIOp>()) {
    std::optional<int64_t> inner = getRowDivisor(quotient.getLhs());
    int64_t outer = getConstantIntValue(quotient.getRhs()).value_or(0);
    return inner && outer > 0 ? llvm::checkedMul(*inner, outer) : std::nullopt;
  }
  if (auto dim = size.getDefiningOp<memref::DimOp>();
      dim && dim.getConstantIndex())
    return getDivisor(dim.getSource(), *dim.getConstantIndex());
  return size.getType().isIndex() ? matchArgument(size, size) : std::nullopt;
}

std::optional<int64_t> quant_opt::getRowDivisorOfBuffer(Value buffer) {
  std::optional<int64_t> common;
  for (auto [dim, size] :
       llvm::enumerate(cast<MemRefType>(buffer.getType()).getShape())) {
    if (ShapedType::isStatic(size))
      continue;
    std::optional<int64_t> own = getDivisor(buffer, dim);
    if (!own || (common && common != own))
      return std::nullopt;
    common = own;
  }
  return common.value_or(1);
}

Value quant_opt::buildRowCount(ImplicitLocOpBuilder &b, ValueRange buffers) {
  for (Value buffer : buffers)
    if (auto type = dyn_cast<MemRefType>(buffer.getType()))
      for (auto [dim, size] : llvm::enumerate(type.getShape()))
        if (ShapedType::isDynamic(size))
          return memref::DimOp::create(b, buffer, static_cast<int64_t>(dim));
  return nullptr;
}
