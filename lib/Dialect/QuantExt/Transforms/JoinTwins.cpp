//===- JoinTwins.cpp - One function for all row counts --------------------===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/Int.h"
#include "quant-opt/Support/RowCount.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_JOINTWINSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static LogicalResult join(func::FuncOp function, func::FuncOp twin) {
  auto rows =
      function->getAttrOfType<DenseI64ArrayAttr>(QuantExtDialect::kRowsAttr);
  auto refuse = [&] {
    return function.emitError("expected a twin of the same type, one block, "
                              "and buffers with a dynamic row count");
  };
  if (!twin || twin == function || !rows || rows.empty() ||
      twin.getFunctionType() != function.getFunctionType() ||
      function.getNumResults() != 0 || !function.getBody().hasOneBlock() ||
      !twin.getBody().hasOneBlock())
    return refuse();
  Block &body = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
  Value count = buildRowCount(b, body.getArguments());
  if (!count)
    return refuse();
  auto branch =
      scf::IfOp::create(b, Int(b, count) < rows[0], /*withElseRegion=*/true);
  branch.elseBlock()->getOperations().splice(
      branch.elseBlock()->begin(), body.getOperations(),
      std::next(branch->getIterator()), body.getTerminator()->getIterator());
  IRRewriter rewriter(b);
  rewriter.eraseOp(twin.front().getTerminator());
  rewriter.inlineBlockBefore(&twin.front(), branch.thenYield(),
                             body.getArguments());
  rewriter.eraseOp(twin);
  function->removeAttr(QuantExtDialect::kRowsAttr);
  function->removeAttr(QuantExtDialect::kFewRowsAttr);
  return success();
}

namespace {
struct JoinTwins : ext::impl::JoinTwinsPassBase<JoinTwins> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (;;) {
      auto functions = module.getOps<func::FuncOp>();
      auto next = llvm::find_if(functions, [](func::FuncOp function) {
        return function->hasAttrOfType<FlatSymbolRefAttr>(
            QuantExtDialect::kFewRowsAttr);
      });
      if (next == functions.end())
        return;
      auto name = (*next)->getAttrOfType<FlatSymbolRefAttr>(
          QuantExtDialect::kFewRowsAttr);
      if (failed(join(*next, module.lookupSymbol<func::FuncOp>(name))))
        return signalPassFailure();
    }
  }
};
} // namespace
