//===- OutlineTasks.cpp - Loops as tasks for threads ----------------------===//

#include "Threads.h"
#include "quant-opt/Cpu/Passes.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "quant-opt/Support/Int.h"

namespace quant_opt::cpu {
#define GEN_PASS_DEF_OUTLINETASKSPASS
#include "quant-opt/Cpu/Passes.h.inc"
} // namespace quant_opt::cpu

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::cpu;

/// Between a type and LLVM's form of it. These cancel once all is lowered.
static Value convert(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

/// Moves the body of `loop` into a function, which finds `captured` in a
/// structure of type `context`.
static LLVM::LLVMFuncOp buildTask(scf::ForallOp loop, ArrayRef<Value> captured,
                                  LLVM::LLVMStructType context) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop.getContext());
  auto task = LLVM::LLVMFuncOp::create(
      b, "quant_opt.task",
      LLVM::LLVMFunctionType::get(
          b.getType<LLVM::LLVMVoidType>(),
          {b.getType<LLVM::LLVMPointerType>(), b.getI64Type()}),
      LLVM::Linkage::Internal);
  b.setInsertionPointToStart(task.addEntryBlock(b));
  IRMapping mapping;
  Value fields = LLVM::LoadOp::create(b, context, task.getArgument(0));
  for (auto [i, value] : llvm::enumerate(captured))
    mapping.map(value,
                matchPattern(value, m_Constant())
                    ? b.clone(*value.getDefiningOp())->getResult(0)
                    : convert(b, LLVM::ExtractValueOp::create(b, fields, i),
                              value.getType()));
  Int number(b, convert(b, task.getArgument(1), b.getIndexType()));
  mapping.map(loop.getInductionVar(0), Value(number * loop.getStaticStep()[0]));
  for (Operation &op : loop.getBody()->without_terminator())
    b.clone(op, mapping);
  LLVM::ReturnOp::create(b, ValueRange());
  return task;
}

static LogicalResult outline(scf::ForallOp loop, SymbolTable &symbols,
                             const LLVMTypeConverter &converter) {
  if (loop.getRank() != 1 || loop.getNumResults() != 0 ||
      loop.getStaticLowerBound()[0] != 0 || loop.getStaticStep()[0] <= 0 ||
      loop->getParentOfType<scf::ForallOp>())
    return loop.emitOpError("expected one outermost loop on buffers, from 0 by "
                            "a constant step");
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(loop.getRegion(), captured);
  SmallVector<Type> types;
  if (failed(converter.convertTypes(
          ValueRange(captured.getArrayRef()).getTypes(), types)))
    return loop.emitOpError("reads a value that is not supported on the CPU");
  auto context = LLVM::LLVMStructType::getLiteral(loop.getContext(), types);
  LLVM::LLVMFuncOp task = buildTask(loop, captured.getArrayRef(), context);
  symbols.insert(task);

  // In a loop, the stack would grow with each iteration.
  auto b = ImplicitLocOpBuilder::atBlockBegin(
      loop.getLoc(), &loop->getParentOfType<FunctionOpInterface>().front());
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  Value memory = LLVM::AllocaOp::create(b, pointer, context, Int::i32(b, 1));
  b.setInsertionPoint(loop);
  Value fields = LLVM::PoisonOp::create(b, context);
  for (auto [i, value] : llvm::enumerate(captured))
    fields =
        LLVM::InsertValueOp::create(b, fields, convert(b, value, types[i]), i);
  LLVM::StoreOp::create(b, fields, memory);

  Value count =
      Int(b, loop.getUpperBound(b)[0]).ceilDiv(loop.getStaticStep()[0]);
  FailureOr<LLVM::LLVMFuncOp> run = LLVM::lookupOrCreateFn(
      b, symbols.getOp(), kRunTasksName, {pointer, pointer, b.getI64Type()},
      b.getType<LLVM::LLVMVoidType>());
  if (failed(run))
    return failure();
  LLVM::CallOp::create(b, *run,
                       ValueRange{LLVM::AddressOfOp::create(b, task), memory,
                                  convert(b, count, b.getI64Type())});
  IRRewriter(b).eraseOp(loop);
  return success();
}

namespace {
struct OutlineTasks : cpu::impl::OutlineTasksPassBase<OutlineTasks> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    LLVMTypeConverter converter(&getContext());
    SmallVector<scf::ForallOp> loops;
    getOperation().walk([&](scf::ForallOp loop) { loops.push_back(loop); });
    for (scf::ForallOp loop : loops)
      if (failed(outline(loop, symbols, converter)))
        return signalPassFailure();
  }
};
} // namespace
