//===- Source.h - Where an input comes from ---------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_SOURCE_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_SOURCE_H

#include "mlir/Transforms/RegionUtils.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Target/RowPlan.h"

namespace quant_opt::ext {

/// The tensor that `value` is, or is a view of.
inline mlir::Value stripViews(mlir::Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The tensor that `matmul`'s input is made from, by rotations, permutations
/// and other ops that serve nothing else.
inline mlir::Value getSource(FusedMatmulOp matmul) {
  mlir::Value value = matmul.getInput();
  while (mlir::Operation *op = value.getDefiningOp()) {
    auto rotation = llvm::dyn_cast<FusedMatmulOp>(op);
    if (!llvm::all_equal(llvm::map_range(
            value.getUsers(),
            [&](mlir::Operation *user) {
              return op->getBlock()->findAncestorOpInBlock(*user);
            })) ||
        !(rotation ? rotation.getDiagonal()
                   : llvm::isa<FusedGenericOp, mlir::linalg::LinalgOp>(op)))
      break;
    llvm::SetVector<mlir::Value> read;
    read.insert_range(
        llvm::cast<mlir::DestinationStyleOpInterface>(op).getDpsInputs());
    mlir::getUsedValuesDefinedAbove(op->getRegions(), read);
    const auto *rows = llvm::find_if(read, [&](mlir::Value source) {
      auto type = llvm::dyn_cast<mlir::ShapedType>(source.getType());
      return type && type.getRank() == 2 &&
             type.getDimSize(0) == matmul.getInit().getType().getDimSize(0);
    });
    if (rows == read.end())
      break;
    value = *rows;
  }
  return value;
}

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_SOURCE_H
