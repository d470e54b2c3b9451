//===- Patterns.h - What the lowerings of kernel ops share ------*- C++ -*-===//

#ifndef QUANT_OPT_CONVERSION_QUANTGPUTONVVM_PATTERNS_H
#define QUANT_OPT_CONVERSION_QUANTGPUTONVVM_PATTERNS_H

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/TargetInfo.h"

namespace quant_opt::kernel {

/// Turns tiles, rings and mailboxes into pointers to their data.
class Converter : public mlir::TypeConverter {
public:
  explicit Converter(const TargetInfo &target);
  const TargetInfo &target;
};

void populateBlockScaledPatterns(const Converter &converter,
                                 mlir::RewritePatternSet &patterns);
void populateDecodePatterns(const Converter &converter,
                            mlir::RewritePatternSet &patterns);
void populateFlagPatterns(const Converter &converter,
                          mlir::RewritePatternSet &patterns);
void populateWarpgroupPatterns(const Converter &converter,
                               mlir::RewritePatternSet &patterns);
void populateFragmentPatterns(const Converter &converter,
                              mlir::RewritePatternSet &patterns);
void populateRingPatterns(const Converter &converter,
                          mlir::RewritePatternSet &patterns);
void populateMailboxPatterns(const Converter &converter,
                             mlir::RewritePatternSet &patterns);
void populateRolePatterns(const Converter &converter,
                          mlir::RewritePatternSet &patterns);

/// A builder that knows which instructions it may use.
struct Emitter : mlir::ImplicitLocOpBuilder {
  Emitter(mlir::Location loc, const mlir::OpBuilder &builder,
          const TargetInfo &target)
      : ImplicitLocOpBuilder(loc, builder), target(target) {}
  const TargetInfo &target;
};

using Replacement = llvm::SmallVector<mlir::Value, 2>;

/// Makes a pattern of a function that emits what replaces an op.
template <typename Op>
class Lowering : public mlir::OpConversionPattern<Op> {
public:
  using Function = Replacement (*)(Emitter &, Op, typename Op::Adaptor);

  Lowering(const Converter &converter, mlir::MLIRContext *context,
           Function function)
      : mlir::OpConversionPattern<Op>(converter, context),
        target(converter.target), function(function) {}

  mlir::LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  mlir::ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter, target);
    rewriter.replaceOp(op, function(b, op, adaptor));
    return mlir::success();
  }

private:
  const TargetInfo &target;
  Function function;
};

template <typename... Ops>
void addLowerings(const Converter &converter, mlir::RewritePatternSet &patterns,
                  Replacement (*...functions)(Emitter &, Ops,
                                              typename Ops::Adaptor)) {
  (patterns.add<Lowering<Ops>>(converter, patterns.getContext(), functions),
   ...);
}

mlir::Type getPointerType(mlir::MLIRContext *context,
                          mlir::NVVM::NVVMMemorySpace space);

/// `pointer`, moved by `bytes`.
mlir::Value advance(mlir::ImplicitLocOpBuilder &b, mlir::Value pointer,
                    mlir::Value bytes);

/// All of the block's shared memory.
mlir::Value getSharedBuffer(mlir::ImplicitLocOpBuilder &b);

/// The address `offset` bytes into the block's shared memory.
mlir::Value getShared(mlir::ImplicitLocOpBuilder &b, int64_t offset);

/// One instruction that NVVM lacks. With several `results`, returns a struct.
mlir::Value emitAssembly(mlir::ImplicitLocOpBuilder &b, mlir::TypeRange results,
                         llvm::StringRef text, llvm::StringRef constraints,
                         mlir::ValueRange operands, bool hasSideEffects);

/// The two 16-bit floats in a register, and the reverse.
mlir::Value asPair(mlir::ImplicitLocOpBuilder &b, mlir::Value word,
                   mlir::Type element);
mlir::Value asWord(mlir::ImplicitLocOpBuilder &b, mlir::Value pair);

/// The address of what `local` points to, in the cluster's block of that
/// `rank`.
mlir::Value getRemote(mlir::ImplicitLocOpBuilder &b, mlir::Value local,
                      mlir::Value rank);

/// The first element of a buffer in global memory.
mlir::Value getGlobal(mlir::ImplicitLocOpBuilder &b, mlir::Value buffer);

/// Repeats `test` until it gives true, with `pause` in between.
void spin(mlir::ImplicitLocOpBuilder &b,
          llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &)> test,
          bool pause);

/// The items of `vector` along its first `rank` axes, in order, and the
/// reverse.
llvm::SmallVector<mlir::Value> takeApart(mlir::ImplicitLocOpBuilder &b,
                                         mlir::Value vector, int64_t rank);
mlir::Value putTogether(mlir::ImplicitLocOpBuilder &b, mlir::VectorType type,
                        llvm::ArrayRef<mlir::Value> items);

llvm::SmallVector<mlir::Value> getMembers(mlir::ImplicitLocOpBuilder &b,
                                          mlir::Value aggregate);

/// Keeps what computes `value` above this point, and what reads it below.
/// Otherwise LLVM moves register arithmetic across fences and waits.
mlir::Value pin(mlir::ImplicitLocOpBuilder &b, mlir::Value value);

/// `pointer`, as the low field of a matrix descriptor.
Int getMatrixAddress(mlir::ImplicitLocOpBuilder &b, mlir::Value pointer);

/// Waits at barrier `number` for the block's first `warps` warps.
void synchronizeWarps(mlir::ImplicitLocOpBuilder &b, unsigned number,
                      unsigned warps);

/// True in one lane of the warp.
mlir::Value elect(Emitter &b);

/// Spins until the barrier has finished a phase of that parity.
void awaitPhase(Emitter &b, mlir::Value barrier, mlir::Value parity);

/// Arrives at the barrier, which then also waits for `bytes` to be copied.
void expectBytes(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier,
                 mlir::Value bytes);

} // namespace quant_opt::kernel

#endif // QUANT_OPT_CONVERSION_QUANTGPUTONVVM_PATTERNS_H
