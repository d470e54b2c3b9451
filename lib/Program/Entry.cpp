//===- Entry.cpp - The function that a caller sees ------------------------===//

#include "Entry.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Runtime/Executable.h"

#include "mlir/IR/Verifier.h"

#include <map>

using namespace mlir;
using quant_opt::ext::QuantExtDialect;

static func::FuncOp getInitializer(func::FuncOp function) {
  auto name = function->getAttrOfType<FlatSymbolRefAttr>(
      QuantExtDialect::kInitializerAttr);
  return name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(function,
                                                                   name)
              : nullptr;
}

/// Undoes the hoisting of `initializer`.
static LogicalResult rejoin(func::FuncOp function, func::FuncOp initializer) {
  std::map<int64_t, SmallVector<Value>> byPosition;
  SmallVector<Value> prepared;
  for (func::FuncOp part : {initializer, function}) {
    for (auto [index, argument] : llvm::enumerate(part.getArguments())) {
      if (auto position = part.getArgAttrOfType<IntegerAttr>(
              index, QuantExtDialect::kPositionAttr))
        byPosition[position.getValue().getSExtValue()].push_back(argument);
      else
        prepared.push_back(argument);
    }
  }
  if (!initializer.getBody().hasOneBlock() ||
      !llvm::equal(initializer.getResultTypes(),
                   ValueRange(prepared).getTypes()))
    return function.emitError(
        "expected an initializer of one block, with a result "
        "for each argument that has no position");

  BitVector hoisted(function.getNumArguments(), true);
  for (ArrayRef<Value> copies : llvm::make_second_range(byPosition)) {
    (void)function.insertArgument(function.getNumArguments(),
                                  copies[0].getType(), {}, copies[0].getLoc());
    for (Value copy : copies)
      copy.replaceAllUsesWith(function.getArguments().back());
  }
  Block &body = initializer.front();
  function.front().getOperations().splice(function.front().begin(),
                                          body.getOperations(), body.begin(),
                                          std::prev(body.end()));
  for (auto [argument, result] : llvm::zip(prepared, body.back().getOperands()))
    argument.replaceAllUsesWith(result);
  initializer.erase();
  function->removeAttr(QuantExtDialect::kInitializerAttr);
  hoisted.resize(function.getNumArguments());
  return function.eraseArguments(hoisted);
}

FailureOr<func::FuncOp> quant_opt::isolateEntry(ModuleOp module,
                                                StringRef name) {
  SmallVector<func::FuncOp> candidates;
  std::vector<std::string> names;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal() || ext::isPartOfAnother(function) ||
        (!function.isPublic() && function.getName() != name))
      continue;
    candidates.push_back(function);
    names.push_back(function.getName().str());
  }
  func::FuncOp entry = candidates[runtime::selectFunction(names, name)];
  // What the entry names stays public, as the GPU's pipeline left it.
  SetVector<Operation *> kept;
  kept.insert(entry);
  for (size_t i = 0; i < kept.size(); ++i)
    for (NamedAttribute attribute : kept[i]->getDiscardableAttrs())
      if (auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
        if (auto part = module.lookupSymbol<func::FuncOp>(name))
          kept.insert(part);
  for (auto function : module.getOps<func::FuncOp>())
    if (!kept.contains(function))
      function.setPrivate();
  entry.setPublic();

  if (func::FuncOp initializer = getInitializer(entry);
      initializer && entry.getNumResults() != 0 &&
      failed(rejoin(entry, initializer)))
    return failure();
  // A pipeline that finds the same near misses again will remark on them.
  ScopedDiagnosticHandler hideRemarks(
      module.getContext(), [](Diagnostic &diagnostic) {
        return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
      });
  PassManager pm(module.getContext());
  buildImportPipeline(pm);
  if (failed(verify(module)) || failed(pm.run(module)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isExternal())
      return function.emitError("expected a body for @") << function.getName();
  return entry;
}
