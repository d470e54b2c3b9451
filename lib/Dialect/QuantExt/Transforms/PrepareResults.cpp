//===- PrepareResults.cpp - Results that a caller allocates ---------------===//

#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_PREPARERESULTSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static bool isRowCount(func::FuncOp function, Value buffer, int64_t dim) {
  for (Value argument : function.getArguments()) {
    auto type = cast<MemRefType>(argument.getType());
    for (int64_t i = 0; i < type.getRank(); ++i)
      if (type.isDynamicDim(i) &&
          ValueBoundsConstraintSet::compare(
              {buffer, dim}, ValueBoundsConstraintSet::EQ, {argument, i}))
        return true;
  }
  return false;
}

static LogicalResult prepare(func::FuncOp function, func::ReturnOp end) {
  DenseSet<Value> seen;
  for (OpOperand &result : end->getOpOperands()) {
    Value buffer = result.get();
    auto type = cast<MemRefType>(buffer.getType());
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      if (type.isDynamicDim(dim) && !isRowCount(function, buffer, dim))
        return end.emitError("expected dimension ")
               << dim << " of result " << result.getOperandNumber()
               << " to be static or the row count of an argument";
    if (seen.insert(buffer).second)
      continue;
    ImplicitLocOpBuilder b(end.getLoc(), end);
    result.set(
        memref::AllocOp::create(b, memref::getMixedSizes(b, b.getLoc(), buffer),
                                type.getElementType()));
    memref::CopyOp::create(b, buffer, result.get());
  }
  return success();
}

static LogicalResult prepare(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isa<MemRefType>(type))
      return function.emitError(
                 "expected ranked tensors as arguments and results, got ")
             << type;
  for (Block &block : function.getBody())
    if (auto end = dyn_cast<func::ReturnOp>(block.getTerminator());
        end && failed(prepare(function, end)))
      return failure();
  return success();
}

namespace {
struct PrepareResults : ext::impl::PrepareResultsPassBase<PrepareResults> {
  void runOnOperation() override {
    if (getOperation().isPublic() && failed(prepare(getOperation())))
      signalPassFailure();
  }
};
} // namespace
