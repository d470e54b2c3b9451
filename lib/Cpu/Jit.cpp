//===- Jit.cpp - Compiles and calls a function on the CPU -----------------===//

#include "Faults.h"
#include "Lowering.h"
#include "Threads.h"
#include "quant-opt/Cpu/Cpu.h"
#include "quant-opt/Serialization/Types.h"

#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <bit>
#include <mutex>

using namespace mlir;
using namespace quant_opt::cpu;

namespace quant_opt {
namespace {

/// Cannot be mistaken for a function of the C library, as `@exp` could.
constexpr StringLiteral kEntryName = "quant_opt.entry";

class CpuExecutable final : public runtime::Executable {
public:
  CpuExecutable(runtime::Function signature,
                std::unique_ptr<ExecutionEngine> engine, void (*entry)(void **))
      : Executable(std::move(signature)), engine(std::move(engine)),
        entry(entry) {}

private:
  /// The entry point takes the address of each field of each memref.
  void launchChecked(QuantOptStage stage, const QuantOptCall &call,
                     int64_t rows, runtime::Trace *) const override {
    SmallVector<int64_t, 64> fields;
    for (QuantOptTensors tensors : {call.arguments, call.results}) {
      for (const QuantOptTensor &tensor :
           ArrayRef(tensors.items, tensors.count)) {
        ArrayRef<int64_t> shape(tensor.type.shape, tensor.type.rank);
        auto address = reinterpret_cast<int64_t>(tensor.data);
        fields.append({address, address, /*offset=*/0});
        llvm::append_range(fields, shape);
        for (size_t i = 0; i < shape.size(); ++i)
          fields.push_back(llvm::product_of(shape.drop_front(i + 1)));
      }
    }
    auto addresses =
        llvm::to_vector_of<void *>(llvm::make_pointer_range(fields));
    callGuarded(entry, addresses.data());
  }

  std::unique_ptr<ExecutionEngine> engine;
  void (*entry)(void **);
};

/// Describes a function whose calls take every argument and prepare nothing.
FailureOr<runtime::Function> readSignature(func::FuncOp function) {
  runtime::Function signature;
  signature.name = function.getName();
  for (auto [types, list] :
       {std::pair(function.getArgumentTypes(), &signature.arguments),
        std::pair(function.getResultTypes(), &signature.run.results)}) {
    for (Type type : types) {
      if (!isa<RankedTensorType>(type))
        return function.emitError("expected ranked tensors as arguments and "
                                  "results on the CPU, got ")
               << type;
      FailureOr<runtime::TensorType> translated =
          translateType(type, function.getLoc());
      if (failed(translated))
        return failure();
      list->push_back(*translated);
    }
  }
  signature.run.inputs = signature.arguments;
  llvm::append_range(signature.callArguments,
                     llvm::seq(function.getNumArguments()));
  return signature;
}

template <typename To, typename From>
To convert(From value) {
  return static_cast<To>(value);
}

/// Rounds to nearest even.
__bf16 roundFloatToBF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  bits = std::isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
  return std::bit_cast<__bf16>(static_cast<uint16_t>(bits >> 16));
}

__bf16 roundDoubleToBF16(double value) {
  APFloat number(value);
  bool losesInfo = false;
  number.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &losesInfo);
  return std::bit_cast<__bf16>(
      static_cast<uint16_t>(number.bitcastToAPInt().getZExtValue()));
}

/// What LLVM calls where the CPU lacks an instruction. The process's libgcc may
/// be private to another library, and has those for bf16 only from version 13
/// on.
llvm::orc::SymbolMap getBuiltins(llvm::orc::MangleAndInterner mangle) {
  return {{mangle("__truncsfbf2"), exportToJit(&roundFloatToBF16)},
          {mangle("__truncdfbf2"), exportToJit(&roundDoubleToBF16)},
          {mangle("__truncsfhf2"), exportToJit(&convert<_Float16, float>)},
          {mangle("__truncdfhf2"), exportToJit(&convert<_Float16, double>)},
          {mangle("__extendhfsf2"), exportToJit(&convert<float, _Float16>)},
          {mangle("__powisf2"),
           exportToJit(+[](float x, int n) { return __builtin_powif(x, n); })},
          {mangle("__powidf2"),
           exportToJit(+[](double x, int n) { return __builtin_powi(x, n); })}};
}

/// Names the first op for which `isSupported` does not hold.
LogicalResult verifySupport(ModuleOp module,
                            function_ref<bool(Operation *)> isSupported) {
  return failure(module.getBodyRegion()
                     .walk([&](Operation *op) -> WalkResult {
                       if (isSupported(op))
                         return WalkResult::advance();
                       return op->emitOpError("is not supported on the CPU");
                     })
                     .wasInterrupted());
}

/// No guard would check the accesses of a program's own vectors.
bool isGuardable(Operation *op) {
  return !isa_and_present<vector::VectorDialect>(op->getDialect());
}

/// Not an op that no pass lowered, nor one that LLVM could end the process
/// over.
bool isLowered(Operation *op) {
  return (isa_and_present<LLVM::LLVMDialect>(op->getDialect()) &&
          !isa<LLVM::InlineAsmOp, LLVM::CallIntrinsicOp>(op)) ||
         isa<UnrealizedConversionCastOp>(op);
}

/// The loops are tiled and vectorized by now, so LLVM need only tidy them.
/// Equal layers have equal tasks, and one copy of those is compiled.
llvm::Error optimize(llvm::Module &module, llvm::TargetMachine *machine) {
  // This only loads the arguments, and to schedule thousands of loads takes
  // quadratic time.
  llvm::Function *unpack = module.getFunction(("_mlir_" + kEntryName).str());
  unpack->addFnAttr(llvm::Attribute::NoInline);
  unpack->addFnAttr(llvm::Attribute::OptimizeNone);

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(
          passes,
          "mergefunc,function(early-cse,instcombine<no-verify-fixpoint>,"
          "simplifycfg,early-cse,loop-mssa(loop-rotate,licm),"
          "instcombine<no-verify-fixpoint>,simplifycfg)"))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<runtime::Executable>>
generateCode(ModuleOp module, runtime::Function signature) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();

  auto transform = [target = machine->get()](llvm::Module *translated) {
    return optimize(*translated, target);
  };
  auto engine = ExecutionEngine::create(
      module,
      {.transformer = transform,
       .jitCodeGenOptLevel = llvm::CodeGenOptLevel::Default,
       .enableGDBNotificationListener = false,
       .enablePerfNotificationListener = false},
      std::move(*machine));
  if (!engine)
    return engine.takeError();
  (*engine)->registerSymbols(getBuiltins);
  (*engine)->registerSymbols(getFaultHandlers);
  (*engine)->registerSymbols([](llvm::orc::MangleAndInterner mangle) {
    return llvm::orc::SymbolMap{
        {mangle(kRunTasksName), exportToJit(&runTasks)}};
  });
  auto entry = (*engine)->lookupPacked(kEntryName);
  if (!entry)
    return entry.takeError();
  return std::make_unique<CpuExecutable>(std::move(signature),
                                         std::move(*engine), *entry);
}

} // namespace

FailureOr<std::unique_ptr<runtime::Executable>>
compileForCpu(func::FuncOp function) {
  FailureOr<runtime::Function> signature = readSignature(function);
  auto module = function->getParentOfType<ModuleOp>();
  Location loc = function.getLoc();
  if (failed(signature) ||
      failed(SymbolTable(module).rename(function, kEntryName)))
    return failure();

  PassManager pm(module.getContext());
  buildTensorsToBuffersPipeline(pm);
  if (failed(pm.run(module)) || failed(verifySupport(module, isGuardable)))
    return failure();
  // Only now is it known how dynamic sizes follow from the row count.
  for (auto [type, argument] :
       llvm::zip(llvm::reverse(signature->run.results),
                 llvm::reverse(function.getArguments())))
    type = translateArgument(argument).value_or(type);

  pm.clear();
  buildBuffersToLLVMPipeline(pm);
  if (failed(pm.run(module)) || failed(verifySupport(module, isLowered)))
    return failure();

  auto executable = generateCode(module, std::move(*signature));
  if (!executable)
    return emitError(loc, "cannot generate code for the CPU: ")
           << llvm::toString(executable.takeError());
  return std::move(*executable);
}

} // namespace quant_opt
