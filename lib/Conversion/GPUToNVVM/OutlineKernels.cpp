//===- OutlineKernels.cpp - A module for each kernel ----------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Target/TargetInfo.h"
#include "llvm/Support/FormatVariadic.h"

namespace quant_opt {
#define GEN_PASS_DEF_OUTLINEKERNELSPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

using namespace quant_opt::kernel;

static constexpr int64_t kTensorMapAlignment = 64;
/// Given all registers, ptxas computes so many addresses early that it spills.
static constexpr int32_t kPanelRegisters = 208;

/// Recomputes in the kernel whatever it can from whole buffers.
static void sinkOperands(gpu::LaunchOp launch) {
  Region &body = launch.getBody();
  for (bool changed = true; changed;) {
    changed = false;
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(body, captured);
    for (Value value : captured) {
      Operation *op = value.getDefiningOp();
      if (!op || !isMemoryEffectFree(op) || op->getNumRegions() != 0 ||
          isa<TensorMapOp, memref::GetGlobalOp>(op))
        continue;
      Operation *copy = OpBuilder::atBlockBegin(&body.front()).clone(*op);
      replaceAllUsesInRegionWith(
          value, copy->getResult(cast<OpResult>(value).getResultNumber()),
          body);
      changed = true;
    }
  }
}

static std::string nameKernel(gpu::LaunchOp launch) {
  ext::ScheduleAttr schedule = getSchedule(launch);
  auto problem =
      launch->getAttrOfType<DenseI64ArrayAttr>(QuantGPUDialect::kProblemAttr);
  if (!schedule || !problem || problem.size() != 4)
    return "general";
  return llvm::formatv("matmul_{0}x{1}_{2}{3}", problem[0], problem[1],
                       stringifyFamily(schedule.getFamily()),
                       schedule.getRows());
}

/// Left alone, ptxas saves registers by putting each load next to its use. That
/// suits short kernels, many of whose blocks share an SM, but not long loops.
static void limitRegisters(gpu::GPUFuncOp kernel, gpu::LaunchOp launch,
                           const TargetInfo &target) {
  auto set = [&](StringRef name, unsigned value) {
    kernel->setAttr(
        name, Builder(kernel).getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  ext::ScheduleAttr schedule = getSchedule(launch);
  int64_t threads = std::max<int64_t>(
      getConstantIntValue(launch.getBlockSizeX()).value_or(1), 1);
  bool loopsAlone = !launch.getDynamicSharedMemorySize() &&
                    !launch.getBody().getOps<scf::ForOp>().empty();
  if (schedule && schedule.getOccupancy() > 1)
    set(NVVM::NVVMDialect::getMaxnregAttrName(),
        target.getRegistersPerThread(ext::countBlocks(threads, kWarpSize),
                                     schedule.getOccupancy()));
  else if (schedule && schedule.getFamily() == ext::Family::Panel &&
           target.hasTensorMemory)
    set(NVVM::NVVMDialect::getMaxnregAttrName(), kPanelRegisters);
  else if (schedule || loopsAlone)
    set(NVVM::NVVMDialect::getMinctasmAttrName(), 1);
}

static void annotate(gpu::GPUFuncOp kernel, gpu::LaunchOp launch,
                     ArrayRef<Value> operands, const TargetInfo &target) {
  Builder b(kernel);
  kernel->setDiscardableAttrs(
      llvm::to_vector(llvm::concat<const NamedAttribute>(
          kernel->getDiscardableAttrDictionary().getValue(),
          launch->getDiscardableAttrDictionary().getValue())));
  // Kernels are shared between launches of any grid.
  kernel.removeKnownGridSizeAttr();
  limitRegisters(kernel, launch, target);
  if (launch.hasClusterSize())
    if (std::optional<int64_t> size =
            getConstantIntValue(launch.getClusterSizeX()))
      kernel->setAttr(
          NVVM::NVVMDialect::getClusterDimAttrName(),
          b.getDenseI32ArrayAttr({static_cast<int32_t>(*size), 1, 1}));
  // No other argument has an alignment.
  for (auto [i, operand] : llvm::enumerate(operands))
    if (operand.getDefiningOp<TensorMapOp>())
      kernel.setArgAttr(i, LLVM::LLVMDialect::getAlignAttrName(),
                        b.getI64IntegerAttr(kTensorMapAlignment));
}

namespace {
struct OutlineKernels
    : quant_opt::impl::OutlineKernelsPassBase<OutlineKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<TargetInfo> target = lookupTarget(module, chip);
    if (failed(target))
      return signalPassFailure();
    SmallVector<gpu::LaunchOp> launches;
    module.walk([&](gpu::LaunchOp launch) { launches.push_back(launch); });
    if (launches.empty())
      return;
    IRRewriter rewriter(&getContext());
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    rewriter.getUnitAttr());

    SymbolTable symbols(module);
    DenseMap<Attribute, SmallVector<gpu::GPUFuncOp>> alike;
    SmallVector<std::pair<gpu::LaunchFuncOp, gpu::GPUFuncOp>> calls;
    for (gpu::LaunchOp launch : launches) {
      sinkOperands(launch);
      SmallVector<Value> operands;
      gpu::GPUFuncOp kernel =
          outlineKernelFunc(launch, nameKernel(launch), operands);
      annotate(kernel, launch, operands, *target);
      SmallVector<gpu::GPUFuncOp> &kernels = alike[kernel->getAttrDictionary()];
      auto *twin = llvm::find_if(kernels, [&](gpu::GPUFuncOp other) {
        return OperationEquivalence::isEquivalentTo(
            kernel, other, OperationEquivalence::IgnoreLocations);
      });
      if (twin != kernels.end()) {
        kernel.erase();
        kernel = *twin;
      } else {
        rewriter.setInsertionPointToEnd(module.getBody());
        auto home = gpu::GPUModuleOp::create(
            rewriter, launch.getLoc(), kernel.getName(),
            ArrayRef<Attribute>(NVVM::NVVMTargetAttr::get(
                &getContext(), /*optLevel=*/3, "nvptx64-nvidia-cuda",
                target->chip, target->ptx)));
        symbols.insert(home);
        home.push_back(kernel);
        kernels.push_back(kernel);
      }
      rewriter.setInsertionPoint(launch);
      auto call = rewriter.replaceOpWithNewOp<gpu::LaunchFuncOp>(
          launch, kernel, launch.getGridSizeOperandValues(),
          launch.getBlockSizeOperandValues(),
          launch.getDynamicSharedMemorySize(), operands, nullptr, ValueRange(),
          launch.getClusterSizeOperandValues());
      calls.emplace_back(call, kernel);
    }

    // A module's name is unique, and its kernel's must be if modules are
    // joined.
    for (auto [call, kernel] : calls) {
      StringAttr name = SymbolTable::getSymbolName(kernel->getParentOp());
      call.setKernelAttr(
          SymbolRefAttr::get(name, FlatSymbolRefAttr::get(name)));
      kernel.setName(name);
    }
  }
};
} // namespace
