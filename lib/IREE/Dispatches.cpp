//===- Dispatches.cpp - A plan as IREE's dispatches -----------------------===//

#include "Dispatches.h"

#include "quant-opt/Runtime/Shapes.h"
#include "quant-opt/Runtime/Steps.h"
#include "quant-opt/Support/Int.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::iree;
using runtime::Buffer;
using runtime::Expr;

Symbols::Symbols(ModuleOp module) : module(module) {
  for (Operation &op : module.getOps())
    if (StringAttr name = getName(&op))
      names.insert(name);
}

std::string Symbols::reserve(StringRef stem) {
  std::string name = stem.str();
  for (unsigned i = 0; !names.insert(name).second; ++i)
    name = (stem + "_" + Twine(i)).str();
  return name;
}

SymbolRefAttr Symbols::addKernel(gpu::GPUModuleOp lowered,
                                 ArrayRef<Source> sources, Export kernel) {
  std::string use = llvm::formatv(
      "{0} {1} {2}",
      llvm::make_range(kernel.writes.begin(), kernel.writes.end()),
      kernel.threads, kernel.sharedBytes);
  SymbolRefAttr &known = adapted[{lowered, sources.vec(), use}];
  if (known || failed(adaptKernel(lowered, sources, kernel)))
    return known;
  SymbolRefAttr &entry = kernels[use + kernel.ptx];
  if (entry)
    return known = entry;
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(lowered.getLoc(), module.getBody());
  StringAttr name = b.getStringAttr(reserve("quant_" + kernel.name));
  SymbolTable::setSymbolName(createExecutable(b, kernel), name);
  return known = entry = SymbolRefAttr::get(
             name, FlatSymbolRefAttr::get(b.getContext(), kernel.name));
}

Operation *Symbols::addGlobal(Location loc, Type type) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(loc, module.getBody());
  return createGlobal(b, reserve("quant_prepared"), type);
}

RankedTensorType iree::getBytesType(Builder &b,
                                    const runtime::TensorType &type) {
  int64_t bytes = runtime::isDynamic(type)
                      ? ShapedType::kDynamic
                      : static_cast<int64_t>(runtime::getByteSize(type, 0));
  return RankedTensorType::get({bytes}, b.getI8Type());
}

namespace {
class PlanWriter {
public:
  PlanWriter(ImplicitLocOpBuilder &b, Value rows, Symbols &symbols)
      : b(b), rows(rows), symbols(symbols) {}

  void addBuffers(const runtime::Plan &plan, ValueRange inputs,
                  TypeRange results);
  LogicalResult addLaunch(const runtime::Launch &launch,
                          runtime::Operands operands, gpu::GPUModuleOp module);
  SmallVector<Value> getResults();

private:
  Int getSize(int64_t size);
  Int evaluate(const Expr &expr);
  Value countBlocks(const runtime::Launch &launch);

  ImplicitLocOpBuilder &b;
  Value rows;
  Symbols &symbols;
  std::map<Buffer::Kind, std::vector<Binding>> buffers;
};
} // namespace

/// `size` is from a shape of the runtime.
Int PlanWriter::getSize(int64_t size) {
  return size >= 0 ? Int::index(b, size)
                   : Int(b, rows).ceilDiv(size / runtime::kRows);
}

Int PlanWriter::evaluate(const Expr &expr) {
  SmallVector<Int> stack;
  auto apply = [&](auto operation) {
    Int right = stack.pop_back_val();
    stack.back() = operation(stack.back(), right);
  };
  for (const Expr::Term &term : expr.terms)
    switch (term.op) {
    case Expr::Op::Constant:
      stack.push_back(Int::index(b, term.constant));
      break;
    case Expr::Op::Rows:
      stack.emplace_back(b, rows);
      break;
    case Expr::Op::Add:
      apply(std::plus());
      break;
    case Expr::Op::Sub:
      apply(std::minus());
      break;
    case Expr::Op::Mul:
      apply(std::multiplies());
      break;
    case Expr::Op::CeilDiv:
      apply([](Int x, Int y) { return (x + y - 1) / y; });
      break;
    case Expr::Op::Min:
      apply([](Int x, Int y) { return x.min(y); });
      break;
    case Expr::Op::Max:
      apply([](Int x, Int y) { return x.max(y); });
      break;
    }
  return stack.back();
}

/// A launch for other row counts gets no blocks. Unlike a branch, that keeps
/// all launches in one command buffer.
Value PlanWriter::countBlocks(const runtime::Launch &launch) {
  Int blocks = evaluate(launch.blocks);
  if (!rows)
    return blocks;
  Int count(b, rows);
  Value none = Int::index(b, 0);
  blocks = (count < std::max<int64_t>(launch.minRows, 1)).select(none, blocks);
  if (launch.maxRows < runtime::kMaxRows)
    blocks = (count < launch.maxRows + 1).select(blocks, none);
  return blocks;
}

void PlanWriter::addBuffers(const runtime::Plan &plan, ValueRange inputs,
                            TypeRange results) {
  auto getSizes = [&](Type type) {
    return SmallVector<Value, 1>(cast<ShapedType>(type).getNumDynamicDims(),
                                 rows);
  };
  for (Value input : inputs)
    buffers[Buffer::Kind::Input].push_back(
        {input.getType(), input, getSizes(input.getType())});
  for (Type type : results)
    buffers[Buffer::Kind::Result].push_back(
        {type, nullptr, getSizes(type), /*isWritten=*/true});
  for (const runtime::TensorType &type : plan.temporaries) {
    Binding &binding = buffers[Buffer::Kind::Temporary].emplace_back(
        Binding{getBytesType(b, type), nullptr, {}, /*isWritten=*/true});
    if (!runtime::isDynamic(type))
      continue;
    Int bytes =
        Int::index(b, static_cast<int64_t>(runtime::getByteSize(type.element)));
    for (int64_t size : type.shape)
      bytes = bytes * getSize(size);
    binding.dynamicSizes.push_back(bytes);
  }
  for (ArrayRef<uint8_t> bytes : plan.constants) {
    auto type = RankedTensorType::get(std::ssize(bytes), b.getI8Type());
    buffers[Buffer::Kind::Constant].push_back(
        {type,
         arith::ConstantOp::create(b, DenseElementsAttr::get(type, bytes)),
         {}});
  }
}

LogicalResult PlanWriter::addLaunch(const runtime::Launch &launch,
                                    runtime::Operands operands,
                                    gpu::GPUModuleOp module) {
  auto find = [&](Buffer buffer) {
    buffer = runtime::resolve(buffer, operands);
    return &buffers[buffer.kind][buffer.index];
  };
  // IREE binds the operands, and then the results that it allocates.
  SmallVector<Binding *> bindings;
  for (bool isNew : {false, true})
    for (const runtime::Parameter &parameter : launch.parameters)
      if (const auto *buffer = std::get_if<Buffer>(&parameter))
        if (Binding *binding = find(*buffer);
            !binding->value == isNew && !llvm::is_contained(bindings, binding))
          bindings.push_back(binding);

  SetVector<Value> sizes;
  SmallVector<Source> sources;
  for (const runtime::Parameter &parameter : launch.parameters) {
    if (const auto *buffer = std::get_if<Buffer>(&parameter)) {
      sources.push_back(
          {Source::Kind::Binding,
           llvm::find(bindings, find(*buffer)) - bindings.begin()});
      continue;
    }
    Value size = evaluate(std::get<Expr>(parameter));
    if (std::optional<int64_t> known = getConstantIntValue(size)) {
      sources.push_back({Source::Kind::Literal, *known});
      continue;
    }
    sizes.insert(size);
    sources.push_back(
        {Source::Kind::Constant, llvm::find(sizes, size) - sizes.begin()});
  }

  Export kernel;
  for (Binding *binding : bindings)
    kernel.writes.push_back(binding->isWritten);
  kernel.constants = sizes.size();
  kernel.threads = launch.threads;
  kernel.sharedBytes = launch.sharedBytes;
  SymbolRefAttr entry = symbols.addKernel(module, sources, std::move(kernel));
  if (!entry)
    return failure();
  auto constants = llvm::map_to_vector(
      sizes, [&](Value size) -> Value { return Int(b, size).toI32(); });
  // IREE's compiler would try to run a dispatch of constants, on the CPU.
  Value blocks = countBlocks(launch);
  if (llvm::all_of(bindings, [](Binding *binding) {
        return !binding->value || isInvariant(binding->value);
      }))
    blocks = createBarrier(b, blocks);
  createDispatch(b, entry, blocks, constants, bindings);
  return success();
}

SmallVector<Value> PlanWriter::getResults() {
  // No launch writes a result that has no elements.
  return llvm::map_to_vector(
      buffers[Buffer::Kind::Result], [&](const Binding &result) -> Value {
        if (result.value)
          return result.value;
        return tensor::EmptyOp::create(b, result.type, result.dynamicSizes);
      });
}

FailureOr<SmallVector<Value>>
iree::emitPlan(ImplicitLocOpBuilder &b, const runtime::Plan &plan,
               ArrayRef<gpu::GPUModuleOp> kernels, ValueRange inputs,
               TypeRange results, Value rows, Symbols &symbols) {
  PlanWriter writer(b, rows, symbols);
  writer.addBuffers(plan, inputs, results);
  bool isWritten = true;
  runtime::forEachLaunch(plan, [&](const runtime::Launch &launch,
                                   runtime::Operands operands) {
    isWritten =
        isWritten &&
        succeeded(writer.addLaunch(launch, operands, kernels[launch.kernel]));
  });
  if (!isWritten)
    return failure();
  return writer.getResults();
}
