//===- Program.cpp - From IR text to executables --------------------------===//

#include "quant-opt/Program/Program.h"
#include "Entry.h"
#include "quant-opt/Cpu/Cpu.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Pipelines/CompileGpu.h"
#include "quant-opt/Program/ChooseTarget.h"
#include "quant-opt/Program/Nesting.h"
#include "quant-opt/Program/Records.h"
#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Serialization/KernelCache.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace quant_opt {

void withModule(const std::string &text, const std::string &sourceName,
                bool usesThreads, const std::function<bool(ModuleOp)> &action) {
  checkNesting(text, sourceName);
  recoverFromFatalErrors();
  DialectRegistry registry;
  registerDialects(registry);
  registerCpuDependencies(registry);
  MLIRContext context(registry, usesThreads ? MLIRContext::Threading::ENABLED
                                            : MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, sourceName),
                             {});
  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  SourceMgrDiagnosticHandler handler(sources, &context, stream);

  if (auto module = parseSourceFile<ModuleOp>(sources, &context);
      module && action(*module))
    return;
  throw runtime::Error(QuantOptErrorCompile,
                       StringRef(diagnostics).rtrim().str());
}

void Program::withFunction(
    const std::function<bool(func::FuncOp)> &action) const {
  withModule(text, sourceName, /*usesThreads=*/true, [&](ModuleOp module) {
    FailureOr<func::FuncOp> chosen = isolateEntry(module, function);
    return succeeded(chosen) && action(*chosen);
  });
}

Program::Program(std::string text, std::string sourceName, std::string function)
    : text(std::move(text)), sourceName(std::move(sourceName)),
      function(std::move(function)) {
  // The weights' positions, a colon and the name. With them, finding a module
  // in the cache takes no parsing.
  runtime::CacheEntry entry("signatures", {this->text, this->function});
  if (std::optional<std::string> stored = entry.read()) {
    std::istringstream fields(*stored);
    for (uint32_t position = 0; fields >> position;)
      weightArguments.push_back(position);
    this->function = stored->substr(stored->find(':') + 1);
    return;
  }
  unstored = std::move(entry);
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

void Program::withFused(const GpuOptions &options,
                        const std::function<bool(ModuleOp)> &action) const {
  withFunction([&](func::FuncOp op) {
    auto module = op->getParentOfType<ModuleOp>();
    return succeeded(fuseForGpu(module, options)) && action(module);
  });
}

static std::string describe(const GpuOptions &options) {
  return llvm::formatv("{0} {1} {2} {3}", options.chip, options.assembleFor,
                       options.multiprocessors, options.trace);
}

/// These are cached too, so that finding a tuned module runs no pass.
std::vector<std::string>
Program::listProblems(const GpuOptions &options) const {
  runtime::CacheEntry entry("problems", {text, function, describe(options)});
  std::vector<std::string> problems;
  if (std::optional<std::string> lines = entry.read()) {
    for (StringRef line : llvm::split(*lines, '\n'))
      problems.emplace_back(line);
    return problems;
  }
  withFused(options, [&](ModuleOp module) {
    problems = ext::listProblems(module);
    return true;
  });
  entry.write(llvm::join(problems, "\n"));
  return problems;
}

static runtime::Module compileWith(const Program &program,
                                   const GpuOptions &options,
                                   const ext::Plans &tuned) {
  FailureOr<runtime::Module> compiled;
  program.withFused(options, [&](ModuleOp module) {
    ext::setPlans(module, tuned);
    KernelCache kernels(/*usesDisk=*/true);
    compiled = compileFused(module, options, kernels);
    return succeeded(compiled);
  });
  return std::move(*compiled);
}

runtime::Module Program::compileModule(const GpuOptions &options) const {
  return compileWith(*this, options, {});
}

std::unique_ptr<runtime::Executable>
Program::compileForGpu(const runtime::Device &device, const std::string &target,
                       bool trace) const {
  GpuOptions options = chooseTarget(device, target);
  options.trace = trace;
  Records records(device, options);
  ext::Plans plans;
  if (!records.isEmpty())
    plans = records.read(listProblems(options));

  // A driver that refuses one ptxas's code is given another by this variable.
  std::string ptxas =
      llvm::sys::Process::GetEnv("QUANT_OPT_PTXAS").value_or("");
  auto getModule = [&](const ext::Plans &tuned) {
    return runtime::loadOrCompile(
        {text, function, describe(options), Records::format(tuned), ptxas},
        [&] { return compileWith(*this, options, tuned); });
  };
  runtime::Module module;
  try {
    module = getModule(plans);
  } catch (const runtime::Error &) {
    // The plans of another release can fail in any pass.
    if (plans.empty())
      throw;
    module = getModule({});
    runtime::warn("the tuned plans of @", function,
                  " did not compile, so the defaults run; tune it again");
  }
  if (unstored)
    unstored->write(llvm::formatv("{0:$[ ]}:{1}",
                                  llvm::make_range(weightArguments.begin(),
                                                   weightArguments.end()),
                                  function)
                        .str());
  return runtime::loadOnGpu(module, function, device);
}

} // namespace quant_opt
