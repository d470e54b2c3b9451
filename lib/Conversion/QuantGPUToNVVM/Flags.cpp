//===- Flags.cpp - Signals between blocks ---------------------------------===//

#include "Patterns.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

static Value getFlag(Emitter &b, Value flags, Value index) {
  return advance(b, getGlobal(b, flags), Int(b, index) * 8);
}

/// The address takes part so that no stale copy of the kernel's own constants
/// can pass for a raised flag.
static Value getRaised(Emitter &b, Value flag) {
  constexpr int64_t kArbitrary = 0x7fd3'a6c1'7fe9'5b27;
  return Int(b, LLVM::PtrToIntOp::create(b, b.getI64Type(), flag)) ^ kArbitrary;
}

static void setForWarp(Emitter &b, StringRef order, Value flag, Value value) {
  NVVM::SyncWarpOp::create(b, Int::i32(b, -1));
  emitAssembly(b, {}, ("@$2 st." + order + ".gpu.global.b64 [$0], $1;").str(),
               "l,l,b,~{memory}", {flag, value, getLane(b).equals(0)},
               /*hasSideEffects=*/true);
}

static Replacement lowerRaise(Emitter &b, FlagRaiseOp op,
                              FlagRaiseOp::Adaptor) {
  Value flag = getFlag(b, op.getFlags(), op.getIndex());
  setForWarp(b, "release", flag, getRaised(b, flag));
  return {};
}

static Replacement lowerTake(Emitter &b, FlagTakeOp op, FlagTakeOp::Adaptor) {
  Value flag = getFlag(b, op.getFlags(), op.getIndex());
  Value raised = getRaised(b, flag);
  spin(
      b,
      [&](ImplicitLocOpBuilder &b) -> Value {
        return Int(b, emitAssembly(b, b.getI64Type(),
                                   "ld.acquire.gpu.global.b64 $0, [$1];",
                                   "=l,l,~{memory}", flag,
                                   /*hasSideEffects=*/true))
            .equals(raised);
      },
      /*pause=*/false);
  setForWarp(b, "relaxed", flag, Int::constant(b, b.getI64Type(), 0));
  return {};
}

void kernel::populateFlagPatterns(const Converter &converter,
                                  RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerRaise, lowerTake);
}
