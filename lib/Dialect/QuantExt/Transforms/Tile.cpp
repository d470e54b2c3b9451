//===- Tile.cpp - A tile for each block -----------------------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/Transforms/TileUsingInterface.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_TILEPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static LogicalResult tile(RewriterBase &rewriter, FusedMatmulOp matmul) {
  ScheduleAttr schedule = matmul.getScheduleAttr();
  MLIRContext *context = rewriter.getContext();
  scf::SCFTilingOptions options;
  options.setLoopType(scf::SCFTilingOptions::LoopType::ForallOp)
      .setTileSizes({rewriter.getIndexAttr(schedule.getRows()),
                     rewriter.getIndexAttr(matmul.getTileWidth())})
      .setMapping(
          {gpu::GPUBlockMappingAttr::get(context, gpu::MappingId::DimY),
           gpu::GPUBlockMappingAttr::get(context, gpu::MappingId::DimX)});
  rewriter.setInsertionPoint(matmul);
  FailureOr<scf::SCFTilingResult> tiled = scf::tileUsingSCF(
      rewriter, cast<TilingInterface>(matmul.getOperation()), options);
  if (failed(tiled))
    return matmul.emitError("could not be tiled");
  rewriter.replaceOp(matmul, tiled->replacements);
  return success();
}

namespace {
struct Tile : ext::impl::TilePassBase<Tile> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](FusedMatmulOp matmul) {
      if (matmul.getSchedule() && matmul.getResult() &&
          !isa<scf::ForallOp>(matmul->getParentOp()) &&
          failed(tile(rewriter, matmul)))
        signalPassFailure();
    });
  }
};
} // namespace
