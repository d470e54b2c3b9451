//===- Warpgroups.cpp - Four warps multiply together ----------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// A matrix descriptor, with addresses and strides in units of 16 bytes. Made
/// of two halves, it takes one instruction to advance.
///
///   | 63..62: 128-byte swizzle | 45..32: stride of 8 rows | 13..0: address |
static Int describe(ImplicitLocOpBuilder &b, Value address) {
  constexpr int64_t kLayout = 1 << 30 | 8 * TileType::kLineBytes / 16;
  return {b, emitAssembly(b, b.getI64Type(), "mov.b64 $0, {$1, $2};", "=l,r,n",
                          {address, Int::i32(b, kLayout)},
                          /*hasSideEffects=*/false)};
}

/// NVVM's own `wgmma` cannot take A from registers. Without `sums`, it starts
/// from 0.
static SmallVector<Value> emitWgmma(ImplicitLocOpBuilder &b, TileType tile,
                                    ArrayRef<Value> sums,
                                    ArrayRef<Value> weights, Value descriptor) {
  Type element = tile.getElementType();
  bool isInteger = element.isInteger();
  size_t count = tile.getShape()[0] / 2, next = count + sums.size();
  auto list = [](size_t first, size_t end, StringRef prefix) {
    return llvm::join(
        llvm::map_range(llvm::seq(first, end),
                        [&](size_t i) { return (prefix + Twine(i)).str(); }),
        ",");
  };
  StringRef name = element.isF16()    ? "f16"
                   : element.isBF16() ? "bf16"
                   : isInteger        ? "s8"
                                      : "e4m3";
  // Floats can be negated, and those of 16 bits transposed.
  StringRef options = isInteger                     ? ""
                      : tile.getElementBytes() == 1 ? ", 1, 1"
                                                    : ", 1, 1, 0";
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {{{4}}, {{{5}}, "
      "${6}, {7}{8};",
      2 * count, 32 / tile.getElementBytes(), isInteger ? "s32" : "f32", name,
      list(0, count, "$"), list(next, next + 4, "$"), next + 4,
      sums.empty() ? 0 : 1, options);
  std::string constraints =
      llvm::join(SmallVector<StringRef>(count, isInteger ? "=r" : "=f"), ",") +
      (sums.empty() ? "" : "," + list(0, count, "")) + ",r,r,r,r,l";
  SmallVector<Value> operands(sums);
  llvm::append_range(operands, weights);
  operands.push_back(descriptor);
  SmallVector<Type> types(count,
                          isInteger ? Type(b.getI32Type()) : b.getF32Type());
  return getMembers(b, emitAssembly(b, types, text, constraints, operands,
                                    /*hasSideEffects=*/true));
}

/// Waits for all batches, and ends the basic block with a loop that never
/// repeats. ptxas 13.0 joins two conversions of sums into one, and puts that at
/// the top of their block, above the wait.
static void awaitAll(ImplicitLocOpBuilder &b) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, 0);
  spin(
      b,
      [](ImplicitLocOpBuilder &b) -> Value {
        return Int(b, NVVM::Clock64Op::create(b, b.getI64Type())).differs(0);
      },
      /*pause=*/false);
}

/// Multiplies fragments of four words by the tile at `data`, from `k` and
/// within a panel.
static SmallVector<Value> emitBatch(ImplicitLocOpBuilder &b, TileType tile,
                                    Value data, Value k,
                                    SmallVector<Value> weights,
                                    SmallVector<Value> sums, bool async) {
  for (Value &word : weights)
    word = pin(b, word);
  Int panel = Int(b, k) / tile.getPanelWidth();
  Int byte = panel * (tile.getShape()[0] * TileType::kLineBytes) +
             Int(b, k) % tile.getPanelWidth() * tile.getElementBytes();
  Int descriptor =
      describe(b, getMatrixAddress(b, data)) + (byte / 16).to(b.getI64Type());
  NVVM::WgmmaFenceAlignedOp::create(b);
  for (int64_t i = 0; i < std::ssize(weights) / 4; ++i)
    sums = emitWgmma(b, tile, sums, ArrayRef(weights).slice(4 * i, 4),
                     descriptor + 2 * i);
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  if (async)
    return sums;
  awaitAll(b);
  return llvm::map_to_vector(sums, [&](Value sum) { return pin(b, sum); });
}

static Replacement lowerWarpgroupMma(Emitter &b, WarpgroupMmaOp op,
                                     WarpgroupMmaOp::Adaptor operands) {
  auto weights =
      llvm::map_to_vector(takeApart(b, op.getWeights(), 2),
                          [&](Value pair) { return asWord(b, pair); });
  return {putTogether(b, op.getType(),
                      emitBatch(b, op.getTile().getType(), operands.getTile(),
                                op.getK(), weights,
                                takeApart(b, op.getSums(), 2), op.getAsync()))};
}

static Replacement lowerNarrowMma(Emitter &b, NarrowMmaOp op,
                                  NarrowMmaOp::Adaptor operands) {
  SmallVector<Value> sums;
  if (op.getSums())
    sums = takeApart(b, op.getSums(), 2);
  return {putTogether(b, op.getType(),
                      emitBatch(b, op.getTile().getType(), operands.getTile(),
                                op.getK(), takeApart(b, op.getWeights(), 1),
                                sums, /*async=*/true))};
}

static bool isScaled(OpOperand &use) {
  Operation *user = use.getOwner();
  return isa<vector::FMAOp, arith::SIToFPOp>(user) ||
         (isa<vector::ExtractOp>(user) &&
          llvm::all_of(user->getUses(), isScaled));
}

static Replacement lowerMmaWait(Emitter &b, MmaWaitOp op, MmaWaitOp::Adaptor) {
  // Products of 8 bits are scaled before anything converts them.
  if (op.getPending() == 0 && llvm::any_of(op->getUses(), [](OpOperand &use) {
        return !isScaled(use);
      }))
    awaitAll(b);
  else
    NVVM::WgmmaWaitGroupSyncOp::create(b, op.getPending());
  Replacement results;
  for (Value sums : op.getSums()) {
    auto type = cast<VectorType>(sums.getType());
    results.push_back(putTogether(
        b, type,
        llvm::map_to_vector(takeApart(b, sums, type.getRank()),
                            [&](Value sum) { return pin(b, sum); })));
  }
  return results;
}

void kernel::populateWarpgroupPatterns(const Converter &converter,
                                       RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerWarpgroupMma, lowerNarrowMma,
               lowerMmaWait);
}
