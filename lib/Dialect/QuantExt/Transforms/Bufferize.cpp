//===- Bufferize.cpp - Tensors into buffers -------------------------------===//

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace mlir::bufferization;
using namespace quant_opt::ext;

namespace {

struct Bufferize : quant_opt::ext::impl::BufferizePassBase<Bufferize> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (BlockArgument argument : function.getArguments())
        if (isa<TensorType>(argument.getType()))
          function.setArgAttr(argument.getArgNumber(),
                              BufferizationDialect::kWritableAttrName,
                              BoolAttr::get(&getContext(), false));

    OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = true;
    options.allowUnknownOps = true;
    options.setFunctionBoundaryTypeConversion(
        LayoutMapOption::IdentityLayoutMap);
    options.opFilter.denyOperation(
        [](Operation *op) { return !!op->getParentOfType<FusedGenericOp>(); });
    BufferizationState state;
    if (failed(runOneShotModuleBufferize(getOperation(), options, state)))
      return signalPassFailure();
    getOperation().walk([&](ToTensorOp leftover) {
      for (Operation *user : leftover->getUsers()) {
        user->emitOpError("cannot run on buffers");
        signalPassFailure();
      }
    });
  }
};

} // namespace
