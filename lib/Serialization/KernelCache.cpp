//===- KernelCache.cpp - Each kernel assembled once -----------------------===//

#include "quant-opt/Serialization/KernelCache.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Cubin.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace quant_opt;

StringRef KernelCache::getSymbol(gpu::GPUModuleOp module) {
  auto [stem, number] = module.getName().rsplit('_');
  return llvm::all_of(number, llvm::isDigit) && !module.lookupSymbol(stem)
             ? stem
             : module.getName();
}

/// Folding leaves a kernel's constants in an order that depends on the kernels
/// around it. This orders them by first use, which changes no instruction.
static void sortConstants(LLVM::LLVMFuncOp function) {
  llvm::SetVector<Operation *> constants;
  function.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (auto constant = operand.getDefiningOp<LLVM::ConstantOp>())
        constants.insert(constant);
  });
  for (Operation *constant : constants)
    constant->moveBefore(&function.front(), function.front().begin());
}

/// A hash of all that the machine code depends on, but for the compiler's
/// build.
static std::string getKey(gpu::GPUModuleOp module, StringRef ptxas,
                          StringRef chip) {
  llvm::sys::fs::file_status status;
  std::error_code error = llvm::sys::fs::status(ptxas, status);
  std::string text;
  llvm::raw_string_ostream os(text);
  os << chip << ' ' << ptxas << ' ' << error.value() << ' ' << status.getSize()
     << ' ' << status.getLastModificationTime().time_since_epoch().count()
     << '\n';
  module->print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(text)));
}

/// A line of numbers, and then the cubin.
static std::string encode(const Assembly &assembly) {
  return (Twine(assembly.registers) + " " + Twine(assembly.spilledBytes) + " " +
          (assembly.serialized ? "1\n" : "0\n") +
          llvm::toStringRef(assembly.cubin))
      .str();
}

static Assembly decode(StringRef bytes) {
  auto takeNumber = [&] {
    unsigned number = 0;
    bytes.consumeInteger(10, number);
    bytes = bytes.substr(1);
    return number;
  };
  Assembly assembly;
  assembly.registers = takeNumber();
  assembly.spilledBytes = takeNumber();
  assembly.serialized = takeNumber() != 0;
  assembly.cubin.assign(bytes.bytes_begin(), bytes.bytes_end());
  return assembly;
}

FailureOr<Assembly> KernelCache::assemble(gpu::GPUModuleOp module,
                                          StringRef ptxas, StringRef chip) {
  OwningOpRef<gpu::GPUModuleOp> renamed = module.clone();
  if (Operation *kernel = renamed->lookupSymbol(module.getName()))
    SymbolTable::setSymbolName(kernel, getSymbol(module));
  renamed->setName(getSymbol(module));
  for (auto function : renamed->getOps<LLVM::LLVMFuncOp>())
    sortConstants(function);
  std::string key = getKey(*renamed, ptxas, chip);

  std::unique_lock all(mutex);
  Entry &entry = entries[key];
  all.unlock();
  std::scoped_lock own(entry.mutex);
  if (entry.assembly)
    return *entry.assembly;
  runtime::CacheEntry stored("kernels", {key});
  if (std::optional<std::string> bytes =
          usesDisk ? stored.read() : std::nullopt)
    return entry.assembly.emplace(decode(*bytes));
  FailureOr<Assembly> assembly = quant_opt::assemble(*renamed, ptxas, chip);
  if (failed(assembly))
    return failure();
  // On a full disk, ptxas may write only a part.
  if (usesDisk && runtime::inspect({{}, assembly->cubin}))
    stored.write(encode(*assembly));
  return entry.assembly.emplace(std::move(*assembly));
}
