//===- HostOps.cpp - IREE's ops, without its dialects ---------------------===//

#include "HostOps.h"

#include "mlir/IR/IRMapping.h"
#include "quant-opt/Support/Int.h"
#include "quant-opt/Support/ReadValues.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::iree;

static Operation *create(ImplicitLocOpBuilder &b, StringRef name,
                         ValueRange operands = {}, TypeRange results = {},
                         ArrayRef<NamedAttribute> attributes = {},
                         unsigned regions = 0) {
  OperationState state(b.getLoc(), name, operands, results, attributes);
  for (unsigned i = 0; i < regions; ++i)
    state.addRegion();
  return b.OpBuilder::create(state);
}

static bool isNamed(Operation *op, StringRef name) {
  return op->getName().getStringRef() == name;
}

/// The generic form may state an attribute as a property, or beside those.
static Attribute getAttribute(Operation *op, StringRef name) {
  if (auto properties =
          dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    if (Attribute found = properties.get(name))
      return found;
  return op->getAttr(name);
}

static Attribute getHalAttribute(Builder &b, StringRef text) {
  return OpaqueAttr::get(b.getStringAttr("hal"), text, b.getNoneType());
}

static Attribute describeLayout(Builder &b, const Export &kernel) {
  auto bindings = llvm::map_range(kernel.writes, [](bool writes) -> StringRef {
    return writes ? "#hal.pipeline.binding<storage_buffer>"
                  : "#hal.pipeline.binding<storage_buffer, ReadOnly>";
  });
  return getHalAttribute(
      b, llvm::formatv("pipeline.layout<constants = {0}, bindings = [{1}]>",
                       kernel.constants, llvm::join(bindings, ", "))
             .str());
}

static Attribute describeObjects(Builder &b, const Export &kernel) {
  std::string object = llvm::formatv(
      R"(path = "{0}.ptx", data = dense<"0x{1}"> : vector<{2}xi8>)",
      kernel.name, llvm::toHex(kernel.ptx), kernel.ptx.size());
  return getHalAttribute(b, "executable.objects<{#hal.executable.target<"
                            R"("cuda", "cuda-nvptx-fb"> = )"
                            "[#hal.executable.object<{" +
                                object + "}>]}>");
}

Operation *iree::createExecutable(ImplicitLocOpBuilder &b,
                                  const Export &kernel) {
  NamedAttribute name("sym_name", b.getStringAttr(kernel.name));
  Operation *source = create(b, "hal.executable.source", {}, {},
                             {name,
                              {"sym_visibility", b.getStringAttr("private")},
                              {"objects", describeObjects(b, kernel)}},
                             /*regions=*/1);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&source->getRegion(0));
  Operation *exported =
      create(b, "hal.executable.export", {}, {},
             {name,
              {"ordinal", b.getIndexAttr(0)},
              {"layout", describeLayout(b, kernel)},
              {"workgroup_size", b.getIndexArrayAttr({kernel.threads, 1, 1})},
              {"workgroup_local_memory", b.getIndexAttr(kernel.sharedBytes)}},
             /*regions=*/2);
  create(b, "hal.executable.source_end");

  Block *count = b.createBlock(
      &exported->getRegion(0), {},
      {OpaqueType::get(b.getStringAttr("hal"), "device"), b.getIndexType()},
      {b.getLoc(), b.getLoc()});
  // IREE skips a dispatch only if all three of its sizes are 0.
  Int blocks(b, count->getArgument(1));
  Value any = blocks.min(1);
  create(b, "hal.return", {blocks, any, any});
  return source;
}

void iree::createDispatch(ImplicitLocOpBuilder &b, SymbolRefAttr entry,
                          Value blocks, ValueRange constants,
                          ArrayRef<Binding *> bindings) {
  SmallVector<Value> workload = {blocks}, arguments(constants), argumentSizes,
                     resultSizes;
  SmallVector<Type> results;
  SmallVector<int64_t> ties;
  for (Binding *binding : bindings) {
    if (binding->isWritten) {
      results.push_back(binding->type);
      resultSizes.append(binding->dynamicSizes);
      ties.push_back(binding->value ? std::ssize(arguments) : -1);
    }
    if (binding->value) {
      arguments.push_back(binding->value);
      argumentSizes.append(binding->dynamicSizes);
    }
  }

  SmallVector<Value> operands;
  SmallVector<int32_t> segments;
  for (auto *segment : {&workload, &arguments, &argumentSizes, &resultSizes}) {
    operands.append(*segment);
    segments.push_back(static_cast<int32_t>(segment->size()));
  }
  Operation *dispatch =
      create(b, "flow.dispatch", operands, results,
             {{"entry_points", b.getArrayAttr({entry})},
              {"operandSegmentSizes", b.getDenseI32ArrayAttr(segments)},
              {"tied_operands", b.getIndexArrayAttr(ties)}});
  unsigned next = 0;
  for (Binding *binding : bindings)
    if (binding->isWritten)
      binding->value = dispatch->getResult(next++);
}

Operation *iree::createGlobal(ImplicitLocOpBuilder &b, StringRef name,
                              Type type) {
  return create(b, "util.global", {}, {},
                {{"sym_name", b.getStringAttr(name)},
                 {"sym_visibility", b.getStringAttr("private")},
                 {"type", TypeAttr::get(type)}});
}

Value iree::createLoad(ImplicitLocOpBuilder &b, Operation *global) {
  return create(b, "util.global.load", {},
                global->getAttrOfType<TypeAttr>("type").getValue(),
                {{"global", FlatSymbolRefAttr::get(global)}})
      ->getResult(0);
}

void iree::createStore(ImplicitLocOpBuilder &b, Value value,
                       Operation *global) {
  create(b, "util.global.store", value, {},
         {{"global", FlatSymbolRefAttr::get(global)}});
}

void iree::enterInitializer(ImplicitLocOpBuilder &b) {
  Operation *initializer =
      create(b, "util.initializer", {}, {},
             {{"function_type", TypeAttr::get(b.getFunctionType({}, {}))}},
             /*regions=*/1);
  b.createBlock(&initializer->getRegion(0));
  b.setInsertionPoint(create(b, "util.return"));
}

StringAttr iree::getName(Operation *op) {
  return dyn_cast_if_present<StringAttr>(getAttribute(op, "sym_name"));
}

/// The global that `op` loads, if it is such a load.
static Operation *findGlobal(Operation *op) {
  auto name =
      dyn_cast_if_present<FlatSymbolRefAttr>(getAttribute(op, "global"));
  if (name && isNamed(op, "util.global.load"))
    for (Operation &global : op->getParentOfType<ModuleOp>().getOps())
      if (getName(&global) == name.getAttr())
        return &global;
  return nullptr;
}

bool iree::isInvariant(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return false;
  // Without an initial value, it gets one from an initializer that may run
  // after ours.
  if (Operation *global = findGlobal(op))
    return getAttribute(global, "initial_value") &&
           !getAttribute(global, "is_mutable");
  return (isPure(op) || isNamed(op, "flow.tensor.constant") ||
          isNamed(op, "flow.tensor.bitcast") ||
          isNamed(op, "iree_tensor_ext.bitcast")) &&
         llvm::all_of(getReadValues(op), isInvariant);
}

Value iree::cloneInvariant(OpBuilder &b, Value value) {
  Operation *op = value.getDefiningOp();
  IRMapping mapping;
  for (Value source : getReadValues(op))
    mapping.map(source, cloneInvariant(b, source));
  b.clone(*op, mapping);
  Operation *initializer = b.getBlock()->getParentOp();
  if (Operation *global = findGlobal(op);
      global && initializer->isBeforeInBlock(global))
    global->moveBefore(initializer);
  return mapping.lookup(value);
}

Value iree::createBarrier(ImplicitLocOpBuilder &b, Value value) {
  return create(b, "util.optimization_barrier", value, value.getType())
      ->getResult(0);
}
