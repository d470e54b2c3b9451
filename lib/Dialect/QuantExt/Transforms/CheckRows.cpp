//===- CheckRows.cpp - Dynamic sizes are the row count --------------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Interfaces/ValueBoundsOpInterface.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_CHECKROWSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static bool isRowCount(func::FuncOp function, Value tensor, int64_t dim) {
  for (Value argument : function.getArguments()) {
    auto type = cast<RankedTensorType>(argument.getType());
    for (int64_t i = 0; i < type.getRank(); ++i)
      if (type.isDynamicDim(i) &&
          ValueBoundsConstraintSet::compare(
              {tensor, dim}, ValueBoundsConstraintSet::EQ, {argument, i}))
        return true;
  }
  return false;
}

static LogicalResult checkRows(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isa<RankedTensorType>(type))
      return function.emitError("expected ranked tensors as arguments and "
                                "results, got ")
             << type;

  for (Block &block : function.getBody()) {
    auto end = dyn_cast<func::ReturnOp>(block.getTerminator());
    if (!end)
      continue;
    for (auto [number, result] : llvm::enumerate(end.getOperands())) {
      auto type = cast<RankedTensorType>(result.getType());
      for (int64_t dim = 0; dim < type.getRank(); ++dim)
        if (type.isDynamicDim(dim) && !isRowCount(function, result, dim))
          return end.emitError("expected dimension ")
                 << dim << " of result " << number
                 << " to be static or the row count of an argument";
    }
  }
  return success();
}

namespace {
struct CheckRows : ext::impl::CheckRowsPassBase<CheckRows> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    // Functions on buffers are past this check.
    bool isBufferized =
        llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<MemRefType>);
    if (function.isPublic() && !isBufferized && failed(checkRows(function)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
