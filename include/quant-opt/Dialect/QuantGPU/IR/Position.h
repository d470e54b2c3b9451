//===- Position.h - A thread's place in its kernel --------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_IR_POSITION_H
#define QUANT_OPT_DIALECT_QUANTGPU_IR_POSITION_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt::kernel {

/// The schedule that `launch` was generated from; null for other kernels.
inline ext::ScheduleAttr getSchedule(mlir::gpu::LaunchOp launch) {
  return launch->getAttrOfType<ext::ScheduleAttr>(
      QuantGPUDialect::kScheduleAttr);
}

inline Int getThread(mlir::ImplicitLocOpBuilder &b) {
  return Int(b, mlir::gpu::ThreadIdOp::create(b, mlir::gpu::Dimension::x))
      .toI32();
}

inline Int getLane(mlir::ImplicitLocOpBuilder &b) { return getThread(b) % 32; }

inline Int getWarp(mlir::ImplicitLocOpBuilder &b) {
  return {b, WarpIdOp::create(b)};
}

inline Int getBlock(mlir::ImplicitLocOpBuilder &b) {
  return Int(b, mlir::gpu::BlockIdOp::create(b, mlir::gpu::Dimension::x))
      .toI32();
}

/// The block's rank in its cluster, which says what part of K it takes.
inline Int getRank(mlir::ImplicitLocOpBuilder &b, ext::ScheduleAttr schedule) {
  return getBlock(b) % schedule.getSplit();
}

/// A consumer warp's share of each step.
struct WarpShare {
  Int chunk;
  Int firstRecord;
};

inline WarpShare getWarpShare(mlir::ImplicitLocOpBuilder &b,
                              ext::ScheduleAttr schedule) {
  Int warp = getWarp(b);
  if (schedule.getWarpsK() == 1)
    return {Int::i32(b, 0), warp * schedule.getRecords()};
  return {warp / schedule.getWarpsN(),
          warp % schedule.getWarpsN() * schedule.getRecords()};
}

} // namespace quant_opt::kernel

#endif // QUANT_OPT_DIALECT_QUANTGPU_IR_POSITION_H
