//===- KernelToLLVM.cpp - The upstream ops of a kernel --------------------===//

#include "quant-opt/Conversion/Passes.h"

#include "../QuantGPUToNVVM/Patterns.h"
#include "ExpandMath.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "quant-opt/Target/Resources.h"

namespace quant_opt {
#define GEN_PASS_DEF_CONVERTKERNELTOLLVMPASS
#include "quant-opt/Conversion/Passes.h.inc"
} // namespace quant_opt

using namespace mlir;
using namespace quant_opt;

/// Canonicalization makes these of our insertions, and LLVM has only flat
/// vectors.
static LogicalResult unrollVectors(gpu::GPUModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<vector::BroadcastOp, vector::FromElementsOp>(op) &&
        cast<VectorType>(op->getResultTypes().front()).getRank() > 1)
      ops.push_back(op);
  });
  RewritePatternSet patterns(module.getContext());
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorFromElementsUnrollPatterns(patterns);
  return applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

/// LLVM stores the low bits of a register directly. If a float instruction
/// wrote that register, ptxas 13.0 converts its value instead, so the bits pass
/// through an integer instruction that LLVM cannot remove.
static void protectNarrowStore(LLVM::StoreOp store) {
  Type type = store.getValue().getType();
  if (!type.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U}, type.getIntOrFloatBitWidth()))
    return;
  if (auto narrowed = store.getValue().getDefiningOp<LLVM::TruncOp>();
      narrowed && narrowed.getArg().getDefiningOp<LLVM::InlineAsmOp>())
    return;
  ImplicitLocOpBuilder b(store.getLoc(), store);
  Type bits = b.getIntegerType(type.getIntOrFloatBitWidth()),
       i32 = b.getI32Type();
  Value wide = LLVM::ZExtOp::create(
      b, i32, b.createOrFold<LLVM::BitcastOp>(bits, store.getValue()));
  Value kept = kernel::emitAssembly(b, i32, "and.b32 $0, $1, 0xffff;", "=r,r",
                                    wide, /*hasSideEffects=*/false);
  store.getValueMutable().assign(LLVM::TruncOp::create(b, bits, kept));
}

/// The copy engine reads a tensor map where the launch left it. Of the
/// attributes that say so, upstream's lowering keeps only the alignment.
static void passTensorMapsByValue(LLVM::LLVMFuncOp kernel) {
  constexpr int64_t kTensorMapBytes = 128;
  Builder b(kernel);
  for (unsigned i = 0; i < kernel.getNumArguments(); ++i) {
    if (!kernel.getArgAttr(i, LLVM::LLVMDialect::getAlignAttrName()))
      continue;
    kernel.setArgAttr(i, LLVM::LLVMDialect::getByValAttrName(),
                      TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(),
                                                             kTensorMapBytes)));
    kernel.setArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName(),
                      b.getUnitAttr());
  }
}

namespace {
struct ConvertKernelToLLVM
    : quant_opt::impl::ConvertKernelToLLVMPassBase<ConvertKernelToLLVM> {
  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    if (failed(expandMath(module)) || failed(unrollVectors(module)))
      return signalPassFailure();

    LLVMTypeConverter converter(&getContext());
    configureGpuToNVVMTypeConverter(converter);
    RewritePatternSet patterns(&getContext());
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);

    // These include calls to libdevice, which must lose to the ones above.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);

    ConversionTarget target(getContext());
    target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
    target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
    target.addIllegalOp<LLVM::CallOp>();
    if (failed(applyFullConversion(module, target, std::move(patterns))))
      return signalPassFailure();

    module.walk(protectNarrowStore);
    for (auto kernel : module.getOps<LLVM::LLVMFuncOp>())
      passTensorMapsByValue(kernel);

    // Shared memory was planned from an address that suits any tile. Only an
    // external symbol is dynamic to ptxas.
    for (auto global : module.getOps<LLVM::GlobalOp>())
      if (global.getAddrSpace() == NVVM::NVVMMemorySpace::Shared) {
        global.setAlignment(getSlotBytes(1, /*swizzled=*/true));
        global.setLinkage(LLVM::Linkage::External);
      }
  }
};
} // namespace
