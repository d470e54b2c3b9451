//===- QuantGPU.h - The quant_gpu dialect -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPU_H
#define QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPU_H

#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Support/Int.h"

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUTypes.h.inc"

#define GET_OP_CLASSES
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPUOps.h.inc"

namespace quant_opt::kernel {

/// A lane's share of a block's sums: records by row groups by four.
mlir::VectorType getSumsType(ext::ScheduleAttr schedule);

/// A warp's products of one record with all rows of `input`.
mlir::VectorType getProductsType(TileType input);

/// The tiles that one step of `schedule` multiplies.
TileType getInputTileType(ext::ScheduleAttr schedule, mlir::Type element);
TileType getScaleTileType(ext::ScheduleAttr schedule);
TileType getRecordTileType(ext::ScheduleAttr schedule, ext::RecordAttr record);

/// Where a tile of the input keeps eight elements of `row`, in bytes: those
/// that come `further` such pieces after `k`, in the same panel.
Int getTileByte(TileType tile, Int row, Int k, Int further);

} // namespace quant_opt::kernel

#endif // QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPU_H
