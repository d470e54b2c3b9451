//===- LinalgToLaunch.cpp - The general path ------------------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Support/Emit.h"

namespace quant_opt {
#define GEN_PASS_DEF_CONVERTLINALGTOLAUNCHPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using linalg::LinalgOp;

static constexpr int64_t kThreads = 256;

static SmallVector<Value> getIndices(ImplicitLocOpBuilder &b, LinalgOp op,
                                     OpOperand &operand,
                                     ArrayRef<Value> point) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  SmallVector<Value> indices;
  for (unsigned i = 0; i < map.getNumResults(); ++i)
    indices.push_back(getValueOrCreateConstantIndexOp(
        b, b.getLoc(),
        affine::makeComposedFoldedAffineApply(b, b.getLoc(), map.getSubMap(i),
                                              getAsOpFoldResult(point))));
  return indices;
}

static Value load(ImplicitLocOpBuilder &b, LinalgOp op, OpOperand &operand,
                  ArrayRef<Value> point) {
  if (!isa<MemRefType>(operand.get().getType()))
    return operand.get();
  return memref::LoadOp::create(b, operand.get(),
                                getIndices(b, op, operand, point));
}

/// Runs the body of `op` at `point`, and returns what it yields.
static SmallVector<Value> emitBody(ImplicitLocOpBuilder &b, LinalgOp op,
                                   ArrayRef<Value> point, ValueRange outputs) {
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input))
      mapping.map(op.getMatchingBlockArgument(input),
                  load(b, op, *input, point));
  mapping.map(op.getRegionOutputArgs(), outputs);
  for (Operation &nested : op.getBlock()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(nested))
      mapping.map(index.getResult(), point[index.getDim()]);
    else
      b.clone(nested, mapping);
  }
  return llvm::map_to_vector(
      op.getBlock()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// One thread's work: its outputs stay in registers during the reductions.
static void emitThread(ImplicitLocOpBuilder &b, LinalgOp op, Int thread,
                       ArrayRef<Value> sizes) {
  SmallVector<unsigned> parallel, reductions;
  op.getParallelDims(parallel);
  op.getReductionDims(reductions);
  Value zero = Int::index(b, 0), one = Int::index(b, 1);
  SmallVector<Value> point(sizes.size(), zero);
  for (unsigned dim : llvm::reverse(parallel)) {
    point[dim] = dim == parallel.front() ? thread : thread % sizes[dim];
    thread = thread / sizes[dim];
  }

  SmallVector<Value> outputs;
  for (OpOperand &init : op.getDpsInitsMutable())
    outputs.push_back(load(b, op, init, point));
  size_t depth = reductions.size();
  scf::LoopNest nest = scf::buildLoopNest(
      b, b.getLoc(), SmallVector<Value>(depth, zero),
      llvm::map_to_vector(reductions, [&](unsigned dim) { return sizes[dim]; }),
      SmallVector<Value>(depth, one), outputs,
      [&](OpBuilder &builder, Location loc, ValueRange at, ValueRange carried) {
        SmallVector<Value> inner = point;
        for (auto [dim, index] : llvm::zip(reductions, at))
          inner[dim] = index;
        ImplicitLocOpBuilder nested(loc, builder);
        return emitBody(nested, op, inner, carried);
      });
  for (auto [init, result] : llvm::zip(op.getDpsInitsMutable(), nest.results))
    memref::StoreOp::create(b, result, init.get(),
                            getIndices(b, op, init, point));
}

static LogicalResult convert(LinalgOp op) {
  if (!op.hasPureBufferSemantics())
    return op.emitOpError("expected buffers, got tensors");
  SmallVector<unsigned> parallel, reductions;
  op.getParallelDims(parallel);
  op.getReductionDims(reductions);
  for (OpOperand &init : op.getDpsInitsMutable())
    if (llvm::any_of(reductions, [&](unsigned dim) {
          return op.getMatchingIndexingMap(&init).isFunctionOfDim(dim);
        }))
      return op.emitOpError("expected outputs that no reduction indexes");

  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> sizes;
  for (Range range : op.createLoopRanges(b, b.getLoc()))
    sizes.push_back(getValueOrCreateConstantIndexOp(b, b.getLoc(), range.size));
  Int one = Int::index(b, 1), threads = one;
  for (unsigned dim : parallel)
    threads = threads * sizes[dim];

  auto launch = gpu::LaunchOp::create(b, threads.ceilDiv(kThreads), one, one,
                                      Int::index(b, kThreads), one, one);
  b.setInsertionPointToStart(&launch.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b));
  Int thread = Int(b, launch.getBlockIds().x) * kThreads +
               Value(launch.getThreadIds().x);
  emitIf(b, thread < threads, [&] { emitThread(b, op, thread, sizes); });
  IRRewriter(b).eraseOp(op);
  return success();
}

namespace {
struct ConvertLinalgToLaunch
    : quant_opt::impl::ConvertLinalgToLaunchPassBase<ConvertLinalgToLaunch> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](memref::CopyOp copy) {
      rewriter.setInsertionPoint(copy);
      rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                  copy.getTarget());
    });
    getOperation().walk([&](LinalgOp op) {
      if (!op->getParentOfType<gpu::LaunchOp>() && failed(convert(op)))
        signalPassFailure();
    });
  }
};
} // namespace
