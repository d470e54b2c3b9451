//===- OutlineSteps.cpp - Each repeated stretch lowered once --------------===//

#include "Stretches.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/Buffers.h"
#include "quant-opt/Support/ReadValues.h"
#include "quant-opt/Support/RowCount.h"
#include "quant-opt/Support/Setup.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_OUTLINESTEPSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// `attributes`, for an argument that takes a result.
static DictionaryAttr markResult(MLIRContext *context,
                                 DictionaryAttr attributes = nullptr) {
  NamedAttrList marked(attributes);
  marked.set(kResultAttr, UnitAttr::get(context));
  return marked.getDictionary(context);
}

/// Copies `value`'s op, and what that needs, unless `mapping` has it.
static Value copy(OpBuilder &b, Value value, IRMapping &mapping) {
  if (!mapping.contains(value)) {
    for (Value operand : getReadValues(value.getDefiningOp()))
      copy(b, operand, mapping);
    b.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookup(value);
}

/// Copies `ops` to `b` in a form that does not depend on where they stood.
static void copyOps(OpBuilder &b, ArrayRef<Operation *> ops,
                    IRMapping &mapping) {
  OpBuilder ahead = b;
  Attribute launch;
  int32_t launches = 0;
  for (Operation *op : ops) {
    Attribute own = op->getAttr(QuantExtDialect::kLaunchAttr);
    // Nothing may come between the ops of a launch.
    bool isFirst = !own || own != launch;
    for (Value value : getReadValues(op))
      copy(isFirst ? b : ahead, value, mapping);
    Operation *clone = b.clone(*op, mapping);
    if (isFirst)
      ahead.setInsertionPoint(clone);
    launch = own;
    launches += own && isFirst;
    if (own)
      clone->setAttr(QuantExtDialect::kLaunchAttr,
                     b.getI32IntegerAttr(launches - 1));
  }
}

/// A function that takes the buffers of `stretch`'s inputs, and then writes
/// those of `outputs`.
static OwningOpRef<func::FuncOp>
buildStep(func::FuncOp caller, const Stretch &stretch, ValueRange outputs) {
  ImplicitLocOpBuilder b(stretch.ops.back()->getLoc(), caller.getContext());
  SmallVector<Type> types;
  SmallVector<DictionaryAttr> attributes;
  for (Value input : stretch.inputs) {
    NamedAttrList kept;
    if (auto argument = dyn_cast<BlockArgument>(input);
        argument && caller.getArgAttr(argument.getArgNumber(),
                                      QuantExtDialect::kPreparedAttr))
      kept.set(QuantExtDialect::kPreparedAttr, b.getUnitAttr());
    types.push_back(getBufferType(input.getType()));
    attributes.push_back(kept.getDictionary(b.getContext()));
  }
  llvm::append_range(types, llvm::map_range(outputs.getTypes(), getBufferType));
  attributes.resize(types.size(), markResult(b.getContext()));

  auto step = func::FuncOp::create(b, (caller.getName() + "_step").str(),
                                   b.getFunctionType(types, {}));
  step.setPrivate();
  step.setNoInline(true);
  step.setAllArgAttrs(attributes);
  if (Attribute rows = caller->getAttr(QuantExtDialect::kRowsAttr))
    step->setAttr(QuantExtDialect::kRowsAttr, rows);
  if (isSetup(caller))
    step->setAttr(kSetupAttr, b.getUnitAttr());
  b.setInsertionPointToStart(step.addEntryBlock());
  IRMapping mapping;
  for (auto [input, buffer] : llvm::zip(stretch.inputs, step.getArguments()))
    mapping.map(input, bufferization::ToTensorOp::create(
                           b, input.getType(), buffer, /*restrict=*/true));
  // With the first layer's input as the source of these, that layer would be
  // unlike the others.
  if (!stretch.rowCounts.empty()) {
    Value rows = buildRowCount(b, step.getArguments());
    for (Value count : stretch.rowCounts)
      mapping.map(count, rows);
  }
  copyOps(b, stretch.ops, mapping);
  auto results = llvm::map_to_vector(
      outputs, [&](Value output) { return copy(b, output, mapping); });
  for (auto [result, buffer] :
       llvm::zip(results, step.getArguments().take_back(outputs.size())))
    bufferization::MaterializeInDestinationOp::create(b, result, buffer)
        .setWritable(true);
  func::ReturnOp::create(b);
  return step;
}

namespace {

/// The distinct steps of a module.
class Steps {
public:
  explicit Steps(ModuleOp module) : symbols(module) {}

  /// An equal step, or else `step`, which then stands before `caller`.
  func::FuncOp intern(OwningOpRef<func::FuncOp> step, func::FuncOp caller) {
    NamedAttrList signature((*step)->getAttrDictionary());
    signature.erase(step->getSymNameAttrName());
    auto &alike = known[signature.getDictionary(step->getContext())];
    for (func::FuncOp other : alike)
      if (OperationEquivalence::isRegionEquivalentTo(
              &step->getBody(), &other.getBody(),
              OperationEquivalence::IgnoreLocations))
        return other;
    symbols.insert(*step, caller->getIterator());
    return alike.emplace_back(step.release());
  }

private:
  SymbolTable symbols;
  DenseMap<Attribute, SmallVector<func::FuncOp>> known;
};

/// Writes a function's new body, which calls a step for each stretch.
class Caller {
public:
  Caller(func::FuncOp function, ArrayRef<Stretch> stretches);

  void call(const Stretch &stretch, Steps &steps);
  void replaceBody();

private:
  Value getInput(Value tensor);
  Value takeTemporary(Value tensor);

  func::FuncOp function;
  Region body;
  ImplicitLocOpBuilder b;
  DenseMap<Value, Value> buffers;
  DenseMap<Value, const Stretch *> lastReaders;
  /// Temporaries that no later step reads.
  DenseMap<Type, SmallVector<Value>> spare;
};

} // namespace

Caller::Caller(func::FuncOp function, ArrayRef<Stretch> stretches)
    : function(function), b(function.getLoc(), function.getContext()) {
  b.createBlock(&body);
  for (Value argument : function.getArguments())
    buffers[argument] =
        body.addArgument(getBufferType(argument.getType()), argument.getLoc());
  for (Value result : function.front().getTerminator()->getOperands())
    body.addArgument(getBufferType(result.getType()), function.getLoc());
  for (const Stretch &stretch : stretches)
    for (Value input : stretch.inputs)
      lastReaders[input] = &stretch;
}

Value Caller::getInput(Value tensor) {
  Value &buffer = buffers[tensor];
  if (!buffer)
    buffer = bufferization::ToBufferOp::create(
        b, getBufferType(tensor.getType()),
        b.clone(*tensor.getDefiningOp())->getResult(0), /*read_only=*/true);
  return buffer;
}

/// A kernel writes nothing before all earlier ones have ended, even if it
/// starts early. So the next step may overwrite what this one reads.
Value Caller::takeTemporary(Value tensor) {
  MemRefType type = getBufferType(tensor.getType());
  if (SmallVector<Value> &alike = spare[type]; !alike.empty())
    return alike.pop_back_val();
  SmallVector<Value> sizes;
  if (!type.hasStaticShape())
    sizes.assign(type.getNumDynamicDims(),
                 buildRowCount(b, body.getArguments()));
  return memref::AllocOp::create(b, type, sizes);
}

void Caller::call(const Stretch &stretch, Steps &steps) {
  SmallVector<Value> operands, outputs;
  for (Value input : stretch.inputs)
    operands.push_back(getInput(input));
  auto write = [&](Value tensor, Value buffer) {
    outputs.push_back(tensor);
    operands.push_back(buffer);
    buffers.try_emplace(tensor, buffer);
  };
  for (OpOperand *result : stretch.returned)
    write(result->get(), body.getArgument(function.getNumArguments() +
                                          result->getOperandNumber()));
  for (Operation *op : stretch.ops)
    for (Value result : op->getResults())
      if (lastReaders.contains(result) && !buffers.contains(result))
        write(result, takeTemporary(result));

  func::CallOp::create(
      b, stretch.ops.back()->getLoc(),
      steps.intern(buildStep(function, stretch, outputs), function), operands);
  for (auto [input, buffer] : llvm::zip(stretch.inputs, operands))
    if (lastReaders[input] == &stretch &&
        buffer.getDefiningOp<memref::AllocOp>())
      spare[buffer.getType()].push_back(buffer);
}

void Caller::replaceBody() {
  func::ReturnOp::create(b);
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  for (unsigned i = 0; i < function.getNumResults(); ++i)
    attributes.push_back(
        markResult(b.getContext(), function.getResultAttrDict(i)));
  function.getBody().takeBody(body);
  function.removeResAttrsAttr();
  function.setFunctionType(
      b.getFunctionType(function.front().getArgumentTypes(), {}));
  function.setAllArgAttrs(attributes);
}

namespace {

struct OutlineSteps : ext::impl::OutlineStepsPassBase<OutlineSteps> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseSet<Attribute> called;
    module.walk(
        [&](func::CallOp call) { called.insert(call.getCalleeAttr()); });
    Steps steps(module);
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      // Only fusion tells where matmuls can be parted.
      bool hasMatmuls = !function.getOps<FusedMatmulOp>().empty();
      if (called.contains(FlatSymbolRefAttr::get(function)) ||
          (onlyInitializers && (hasMatmuls || !isSetup(function))))
        continue;
      SmallVector<Stretch> stretches = cutIntoStretches(function);
      // A general kernel that ends a step does not start the next one early.
      constexpr unsigned kGeneralFactor = 4;
      if (stretches.empty() ||
          stretches.size() <
              size_t{minSteps} * (hasMatmuls ? 1 : kGeneralFactor))
        continue;
      Caller caller(function, stretches);
      for (const Stretch &stretch : stretches)
        caller.call(stretch, steps);
      caller.replaceBody();
    }
  }
};

} // namespace
