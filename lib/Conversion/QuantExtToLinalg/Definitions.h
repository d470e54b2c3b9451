//===- Definitions.h - What each op means -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_DEFINITIONS_H
#define QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_DEFINITIONS_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

/// Each emits linalg ops that compute what `op` does, and returns its results.
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::PackOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::UnpackOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::DequantizeOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::SwizzleScalesOp op);
llvm::SmallVector<mlir::Value> decompose(mlir::ImplicitLocOpBuilder &b,
                                         ext::QuantizeOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::GlobalScaleOp op);

mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::MatmulOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::FusedMatmulOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::RotateGivensOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::RotateHadamardOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::GateOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::RmsNormOp op);

mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::SortGroupsOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::RepackOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::PairRecordsOp op);
mlir::Value decompose(mlir::ImplicitLocOpBuilder &b, ext::RepackPanelsOp op);

/// The words of `type` that pack the integer tensor `codes`.
mlir::Value packCodes(mlir::ImplicitLocOpBuilder &b, mlir::Value codes,
                      unsigned bits, ext::PackingAttr packing,
                      mlir::RankedTensorType type);

} // namespace quant_opt

#endif // QUANT_OPT_CONVERSION_QUANTEXTTOLINALG_DEFINITIONS_H
