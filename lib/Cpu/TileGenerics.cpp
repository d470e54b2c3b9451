//===- TileGenerics.cpp - Loop order and tasks for other ops --------------===//

#include "Contraction.h"
#include "quant-opt/Cpu/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Transforms/TileUsingInterface.h"

namespace quant_opt::cpu {
#define GEN_PASS_DEF_TILEGENERICSPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;
using namespace quant_opt::cpu;
using linalg::GenericOp;

/// The scalar ops in a task. Fewer would take less time than to wake a thread.
constexpr double kTaskOps = 1 << 19;

/// The loops that each result has an axis for, and that run more than once.
static SmallVector<unsigned> getIndependentLoops(GenericOp op) {
  SmallVector<unsigned> loops;
  op.getParallelDims(loops);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  llvm::erase_if(loops, [&](unsigned loop) {
    return sizes[loop] == 1 ||
           llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &result) {
             return !op.getMatchingIndexingMap(&result).getResultPosition(
                 getAffineDimExpr(loop, op.getContext()));
           });
  });
  return loops;
}

static unsigned chooseInnermost(GenericOp op, ArrayRef<unsigned> loops) {
  auto countContiguous = [&](unsigned loop) {
    return llvm::count_if(op.getIndexingMapsArray(), [&](AffineMap map) {
      return map.getNumResults() != 0 &&
             map.getResults().back().isFunctionOfDim(loop);
    });
  };
  return *llvm::max_element(llvm::reverse(loops), [&](unsigned a, unsigned b) {
    return countContiguous(a) < countContiguous(b);
  });
}

static void splitIntoTasks(IRRewriter &rewriter, GenericOp op, unsigned loop) {
  // Upstream's tiles of operands are right only for simple maps.
  if (!hasPlainBody(op) ||
      !llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
        return map.isProjectedPermutation(/*allowZeroInResults=*/true);
      }))
    return;
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  auto ops = static_cast<double>(op.getBody()->getOperations().size());
  for (auto [other, size] : llvm::enumerate(sizes))
    if (other != loop && size > 0)
      ops *= static_cast<double>(size);
  auto size = static_cast<int64_t>(std::ceil(kTaskOps / ops));
  if (loop + 1 == sizes.size())
    size = llvm::alignTo(size, kLanes);
  if (ShapedType::isStatic(sizes[loop]) && sizes[loop] <= size)
    return;

  SmallVector<OpFoldResult> tile(sizes.size(), rewriter.getIndexAttr(0));
  tile[loop] = rewriter.getIndexAttr(size);
  scf::SCFTilingOptions options;
  options.setTileSizes(tile).setLoopType(
      scf::SCFTilingOptions::LoopType::ForallOp);
  if (succeeded(
          scf::tileUsingSCF(rewriter, cast<TilingInterface>(*op), options)))
    rewriter.eraseOp(op);
}

static void arrange(GenericOp op) {
  SmallVector<unsigned> loops = getIndependentLoops(op);
  if (loops.empty() || !op.hasPureBufferSemantics())
    return;
  IRRewriter rewriter(op);
  auto order = llvm::to_vector(llvm::seq(op.getNumLoops()));
  auto *innermost = order.begin() + chooseInnermost(op, loops);
  std::rotate(innermost, innermost + 1, order.end());
  (void)linalg::interchangeGenericOp(rewriter, op, order);
  splitIntoTasks(rewriter, op, llvm::find(order, loops[0]) - order.begin());
}

namespace {
struct TileGenerics : quant_opt::cpu::impl::TileGenericsPassBase<TileGenerics> {
  void runOnOperation() override { getOperation().walk(arrange); }
};
} // namespace
