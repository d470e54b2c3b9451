//===- quant-compile.cpp - IR to GPU code ---------------------------------===//

#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "quant-opt/Pipelines/CompileGpu.h"
#include "quant-opt/Program/Nesting.h"
#include "quant-opt/Runtime/Files.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Verify.h"
#include "quant-opt/Serialization/KernelCache.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace quant_opt;
namespace cl = llvm::cl;

namespace {
enum class Emit : uint8_t { Ptx, Cubin, Module };

struct Flags {
  cl::OptionCategory category{"Options"};
  cl::opt<std::string> input{cl::Positional, cl::Required,
                             cl::desc("<IR file>"), cl::cat(category)};
  cl::opt<std::string> output{"o", cl::desc("Where to write (default: stdout)"),
                              cl::value_desc("file"), cl::cat(category)};
  cl::opt<std::string> target{"target", cl::init(GpuOptions().chip),
                              cl::desc("The chip to generate code for"),
                              cl::cat(category)};
  cl::opt<unsigned> multiprocessors{
      "multiprocessors",
      cl::desc("The card's SM count, if not the chip's usual one"),
      cl::cat(category)};
  cl::opt<Emit> emit{
      "emit", cl::init(Emit::Ptx), cl::desc("What to write"),
      cl::values(
          clEnumValN(Emit::Ptx, "ptx", "All kernels as PTX"),
          clEnumValN(Emit::Cubin, "cubin", "All kernels as machine code"),
          clEnumValN(Emit::Module, "module",
                     "Kernels and their launches, for the runtime")),
      cl::cat(category)};
  cl::opt<bool> report{
      "report",
      cl::desc("Print each kernel's schedule, resources and floor; without -o, "
               "write nothing else"),
      cl::cat(category)};
  cl::opt<bool> trace{"trace", cl::desc("Have kernels record their phases"),
                      cl::cat(category)};

  bool wantsCode() const { return !report || !output.empty(); }
};
} // namespace

static FailureOr<std::string> compile(ModuleOp module, const Flags &flags) {
  GpuOptions options = {.chip = flags.target,
                        .multiprocessors = flags.multiprocessors,
                        .trace = flags.trace};
  if (flags.report || flags.emit == Emit::Module) {
    if (failed(fuseForGpu(module, options)))
      return failure();
    KernelCache kernels(/*usesDisk=*/false);
    FailureOr<runtime::Module> compiled = compileFused(
        module, options, kernels, flags.report ? &llvm::outs() : nullptr);
    if (failed(compiled))
      return failure();
    if (!flags.wantsCode())
      return std::string();
    if (flags.emit == Emit::Module) {
      runtime::verify(*compiled);
      return llvm::toStringRef(runtime::serialize(*compiled)).str();
    }
  } else if (failed(lowerForGpu(module, options))) {
    return failure();
  }

  FailureOr<gpu::GPUModuleOp> kernels = joinKernels(module);
  if (failed(kernels))
    return failure();
  if (flags.emit == Emit::Ptx)
    return translateToPtx(*kernels);
  FailureOr<std::string> ptxas =
      findPtxas(UnknownLoc::get(module.getContext()));
  if (failed(ptxas))
    return failure();
  FailureOr<Assembly> assembly = assemble(*kernels, *ptxas, options.chip);
  if (failed(assembly))
    return failure();
  return llvm::toStringRef(assembly->cubin).str();
}

static int fail(const Twine &message) {
  llvm::WithColor::error() << message << "\n";
  return EXIT_FAILURE;
}

int main(int argc, char **argv) try {
  llvm::InitLLVM llvm(argc, argv);
  recoverFromFatalErrors();
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Compiles quantized layers for a GPU\n");

  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> text =
      openInputFile(flags.input, &problem);
  if (!text)
    return fail(problem);
  checkNesting(text->getBuffer(), flags.input);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(text), SMLoc());
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return EXIT_FAILURE;

  FailureOr<std::string> code = compile(*module, flags);
  if (failed(code) || !flags.wantsCode())
    return failed(code) ? EXIT_FAILURE : EXIT_SUCCESS;
  llvm::outs().flush();
  runtime::writeFile(flags.output.empty() ? "-" : flags.output.getValue(),
                     {*code});
  return EXIT_SUCCESS;
} catch (const std::exception &error) {
  // Diagnostics bring their own location and severity.
  if (!StringRef(error.what()).contains("error: "))
    return fail(error.what());
  llvm::errs() << error.what() << "\n";
  return EXIT_FAILURE;
}
