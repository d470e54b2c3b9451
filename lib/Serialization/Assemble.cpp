//===- Assemble.cpp - From NVVM to PTX and machine code -------------------===//

#include "quant-opt/Serialization/Assemble.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SaveAndRestore.h"

#include <fstream>

using namespace mlir;
using namespace quant_opt;
namespace sys = llvm::sys;

static FailureOr<NVVM::NVVMTargetAttr> getTarget(gpu::GPUModuleOp module) {
  ArrayAttr targets = module.getTargetsAttr();
  if (!targets || targets.size() != 1 || !isa<NVVM::NVVMTargetAttr>(targets[0]))
    return module.emitOpError("expected one NVVM target");
  return cast<NVVM::NVVMTargetAttr>(targets[0]);
}

namespace {
struct FatalError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
} // namespace

static thread_local bool isTranslating = false;

void quant_opt::recoverFromFatalErrors() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
      // LLVM's frames run no destructors, so the failed translation leaks.
      if (isTranslating)
        throw FatalError(reason);
      llvm::errs() << "LLVM ERROR: " << reason << "\n";
    });
  });
}

// This is the step that upstream's gpu-module-to-binary takes for each module.
// Called directly, it can take them in parallel.
FailureOr<std::string> quant_opt::translateToPtx(gpu::GPUModuleOp module) {
  FailureOr<NVVM::NVVMTargetAttr> target = getTarget(module);
  if (failed(target))
    return failure();
  gpu::TargetOptions options({}, {}, {}, {}, gpu::CompilationTarget::Assembly);
  llvm::SaveAndRestore translating(isTranslating, true);
  try {
    auto ptx = cast<gpu::TargetAttrInterface>(*target).serializeToObject(
        module, options);
    if (!ptx)
      return failure();
    return StringRef(ptx->data(), ptx->size()).rtrim('\0').str();
  } catch (const FatalError &error) {
    return emitError(module.getLoc(), "cannot generate code for the GPU: ")
           << error.what();
  }
}

FailureOr<std::string> quant_opt::findPtxas(Location loc) {
  if (std::optional<std::string> chosen =
          sys::Process::GetEnv("QUANT_OPT_PTXAS")) {
    if (sys::fs::can_execute(*chosen))
      return *chosen;
    return emitError(loc, "expected QUANT_OPT_PTXAS to name the ptxas program, "
                          "got '")
           << *chosen << "'";
  }
  if (llvm::ErrorOr<std::string> found = sys::findProgramByName("ptxas"))
    return *found;
  for (const std::string &path :
       {sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") +
            "/bin/ptxas",
        std::string(QUANT_OPT_PTXAS)})
    if (sys::fs::can_execute(path))
      return path;
  return emitError(loc, "ptxas not found: install the CUDA toolkit or pip's "
                        "nvidia-cuda-nvcc, and put it on PATH or in "
                        "QUANT_OPT_PTXAS");
}

static unsigned findNumber(StringRef log, StringRef pattern) {
  SmallVector<StringRef, 2> groups;
  unsigned number = 0;
  if (llvm::Regex(pattern).match(log, &groups))
    groups[1].getAsInteger(10, number);
  return number;
}

FailureOr<Assembly> quant_opt::assemble(gpu::GPUModuleOp module,
                                        StringRef ptxas, StringRef chip) {
  FailureOr<std::string> ptx = translateToPtx(module);
  if (failed(ptx))
    return failure();
  auto fail = [&] {
    return emitError(module.getLoc(), "could not assemble: ");
  };

  std::array<SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover] : llvm::zip(paths, removers)) {
    if (std::error_code error =
            sys::fs::createTemporaryFile("quant-opt", "", path))
      return fail() << "no temporary file: " << error.message();
    remover.setFile(path);
  }
  StringRef input = paths[0], output = paths[1], logPath = paths[2];
  // LLVM's streams end the process if the disk is full.
  if (std::ofstream file(input.str()); !(file << *ptx << std::flush)) {
    std::string cause = sys::StrError();
    return fail() << "cannot write " << input << ": " << cause;
  }

  std::string message;
  int status = sys::ExecuteAndWait(
      ptxas, {ptxas, "--verbose", "--gpu-name", chip, input, "-o", output},
      /*Env=*/std::nullopt, {std::nullopt, logPath, logPath},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &message);
  auto logFile = llvm::MemoryBuffer::getFile(logPath);
  auto cubin = llvm::MemoryBuffer::getFile(output);
  StringRef log = logFile ? (*logFile)->getBuffer() : "";
  if (status != 0 || !cubin || (*cubin)->getBufferSize() == 0)
    return fail() << ptxas << " failed: " << message << log.trim();

  StringRef bytes = (*cubin)->getBuffer();
  return Assembly{.cubin = {bytes.bytes_begin(), bytes.bytes_end()},
                  .registers = findNumber(log, "Used ([0-9]+) registers"),
                  .spilledBytes =
                      findNumber(log, "([0-9]+) bytes spill stores"),
                  .serialized = log.contains("instructions are serialized")};
}

FailureOr<gpu::GPUModuleOp> quant_opt::joinKernels(ModuleOp module) {
  auto parts = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  if (parts.empty())
    return emitError(module.getLoc(), "expected a function that has a kernel");
  SymbolTable joined(parts.front());
  for (gpu::GPUModuleOp part : llvm::drop_begin(parts)) {
    // Every module declares dynamic shared memory, by the same name.
    for (Operation &op : llvm::make_early_inc_range(*part.getBody()))
      if (!joined.lookup(SymbolTable::getSymbolName(&op))) {
        op.remove();
        joined.insert(&op);
      }
    part.erase();
  }
  return parts.front();
}
