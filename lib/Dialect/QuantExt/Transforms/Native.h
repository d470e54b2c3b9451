//===- Native.h - Which matmuls take FP4 instructions -----------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_NATIVE_H
#define QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_NATIVE_H

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt::ext {

/// What the panels of both operands hold, or null if `matmul` does not run on
/// `target`'s block-scaled tensor cores.
inline RecordAttr getNativeRecord(MatmulOp matmul, const TargetInfo &target) {
  auto input = matmul.getInput().getDefiningOp<DequantizeOp>();
  auto weight = matmul.getWeight().getDefiningOp<DequantizeOp>();
  if (!input || !weight || matmul.getPortable() || matmul.getSchedule() ||
      !(target.hasScaledMma || target.hasTensorMemory))
    return {};
  RecordAttr record =
      RepackPanelsOp::inferRecord(input.getFormat(), /*transposed=*/true);
  return record == RepackPanelsOp::inferRecord(weight.getFormat(),
                                               matmul.getTransposed())
             ? record
             : nullptr;
}

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_TRANSFORMS_NATIVE_H
