//===- Program.cpp - From IR text to executables --------------------------===//

#include "quant-opt/Program/Program.h"
#include "Entry.h"
#include "quant-opt/Cpu/Cpu.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Pipelines/CompileGpu.h"
#include "quant-opt/Program/ChooseTarget.h"
#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/GpuExecutable.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace quant_opt {

void Program::withFunction(
    const std::function<bool(func::FuncOp)> &action) const {
  DialectRegistry registry;
  registerDialects(registry);
  registerCpuDependencies(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, sourceName),
                             {});
  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  SourceMgrDiagnosticHandler handler(sources, &context, stream);

  if (auto module = parseSourceFile<ModuleOp>(sources, &context)) {
    FailureOr<func::FuncOp> chosen = isolateEntry(*module, function);
    if (succeeded(chosen) && action(*chosen))
      return;
  }
  throw runtime::Error(QuantOptErrorCompile,
                       StringRef(diagnostics).rtrim().str());
}

Program::Program(std::string text, std::string sourceName, std::string function)
    : text(std::move(text)), sourceName(std::move(sourceName)),
      function(std::move(function)) {
  withFunction([&](func::FuncOp op) {
    this->function = op.getName();
    for (BlockArgument argument : op.getArguments())
      if (ext::isWeightArgument(argument))
        weightArguments.push_back(argument.getArgNumber());
    return true;
  });
}

std::unique_ptr<runtime::Executable> Program::compileForCpu() const {
  FailureOr<std::unique_ptr<runtime::Executable>> executable;
  withFunction([&](func::FuncOp op) {
    executable = quant_opt::compileForCpu(op);
    return succeeded(executable);
  });
  return std::move(*executable);
}

std::unique_ptr<runtime::Executable>
Program::compileForGpu(const runtime::Device &device, const std::string &target,
                       bool trace) const {
  GpuOptions options = chooseTarget(device, target);
  options.trace = trace;
  auto compile = [&] {
    FailureOr<runtime::Module> module;
    withFunction([&](func::FuncOp op) {
      module =
          quant_opt::compileForGpu(op->getParentOfType<ModuleOp>(), options);
      return succeeded(module);
    });
    return std::move(*module);
  };
  runtime::Module module = runtime::loadOrCompile(
      {text, function, options.chip, options.assembleFor,
       std::to_string(options.multiprocessors), trace ? "trace" : ""},
      compile);
  return runtime::loadOnGpu(module, function, device);
}

} // namespace quant_opt
