//===- Kernels.cpp - Kernels under IREE's calling convention --------------===//

#include "Kernels.h"

#include "quant-opt/Serialization/KernelCache.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::iree;

/// The most that IREE's CUDA driver takes.
static constexpr size_t kMaxBindings = 16;

LogicalResult iree::adaptKernel(gpu::GPUModuleOp module,
                                ArrayRef<Source> sources, Export &kernel) {
  size_t bindings = kernel.writes.size();
  if (bindings > kMaxBindings)
    return emitError(module.getLoc(), "expected a kernel of at most ")
           << kMaxBindings << " tensors for IREE, got " << bindings;
  OwningOpRef<gpu::GPUModuleOp> copy = module.clone();
  auto function = copy->lookupSymbol<LLVM::LLVMFuncOp>(module.getName());
  kernel.name = KernelCache::getSymbol(module);
  function.setName(kernel.name);

  Block &entry = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &entry);
  SmallVector<Type> types(bindings, b.getType<LLVM::LLVMPointerType>());
  types.append(kernel.constants, b.getI32Type());
  SmallVector<Value> before(entry.getArguments()), after;
  for (Type type : types)
    after.push_back(entry.addArgument(type, b.getLoc()));

  auto get = [&](Source source, Type type) -> Value {
    if (source.kind == Source::Kind::Binding)
      return after[source.number];
    if (source.kind == Source::Kind::Constant)
      return LLVM::ZExtOp::create(b, type, after[bindings + source.number]);
    return LLVM::ConstantOp::create(b, type, source.number);
  };
  for (auto [parameter, source] : llvm::zip_equal(before, sources))
    parameter.replaceAllUsesWith(get(source, parameter.getType()));
  entry.eraseArguments(0, before.size());
  function.removeArgAttrsAttr();
  function.setFunctionType(
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));

  FailureOr<std::string> ptx = translateToPtx(*copy);
  if (failed(ptx))
    return failure();
  kernel.ptx = std::move(*ptx);
  return success();
}
