//===- Patterns.h - What the lowerings of kernel ops share ------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTGPUTONVVM_PATTERNS_H
#define QUANT_OPT_CONVERSION_QUANTGPUTONVVM_PATTERNS_H

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"

namespace quant_opt::kernel {

/// Tiles, rings and mailboxes become pointers to their data.
void populateFragmentPatterns(const mlir::TypeConverter &converter,
                              mlir::RewritePatternSet &patterns);
void populateRingPatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns);
void populateMailboxPatterns(const mlir::TypeConverter &converter,
                             mlir::RewritePatternSet &patterns);
void populateRolePatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns);

using Replacement = llvm::SmallVector<mlir::Value, 2>;

/// Makes a pattern of a function that emits what replaces an op.
template <typename Op>
class Lowering : public mlir::OpConversionPattern<Op> {
public:
  using Function = Replacement (*)(mlir::ImplicitLocOpBuilder &, Op,
                                   typename Op::Adaptor);

  Lowering(const mlir::TypeConverter &converter, mlir::MLIRContext *context,
           Function function)
      : mlir::OpConversionPattern<Op>(converter, context), function(function) {}

  mlir::LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  mlir::ConversionPatternRewriter &rewriter) const override {
    mlir::ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, function(b, op, adaptor));
    return mlir::success();
  }

private:
  Function function;
};

template <typename... Ops>
void addLowerings(const mlir::TypeConverter &converter,
                  mlir::RewritePatternSet &patterns,
                  Replacement (*...functions)(mlir::ImplicitLocOpBuilder &, Ops,
                                              typename Ops::Adaptor)) {
  (patterns.add<Lowering<Ops>>(converter, patterns.getContext(), functions),
   ...);
}

mlir::Type getPointerType(mlir::MLIRContext *context,
                          mlir::NVVM::NVVMMemorySpace space);

/// `pointer`, moved by `bytes`.
mlir::Value advance(mlir::ImplicitLocOpBuilder &b, mlir::Value pointer,
                    mlir::Value bytes);

/// The address `offset` bytes into the block's shared memory.
mlir::Value getShared(mlir::ImplicitLocOpBuilder &b, int64_t offset);

/// One instruction that NVVM lacks. With several `results`, returns a struct.
mlir::Value emitAssembly(mlir::ImplicitLocOpBuilder &b, mlir::TypeRange results,
                         llvm::StringRef text, llvm::StringRef constraints,
                         mlir::ValueRange operands, bool hasSideEffects);

/// Spins until the barrier has finished a phase of that parity.
void awaitPhase(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier,
                mlir::Value parity);

/// Arrives at the barrier, which then also waits for `bytes` to be copied.
void expectBytes(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier,
                 mlir::Value bytes);

} // namespace quant_opt::kernel

#endif // QUANT_OPT_CONVERSION_QUANTGPUTONVVM_PATTERNS_H
