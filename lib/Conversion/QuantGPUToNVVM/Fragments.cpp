//===- Fragments.cpp - Loads, decoding and tensor cores -------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Target/CodeField.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// The two 16-bit floats in a register.
static Value asPair(ImplicitLocOpBuilder &b, Value word, Type element) {
  return LLVM::BitcastOp::create(b, VectorType::get(2, element), word);
}

static Value asWord(ImplicitLocOpBuilder &b, Value pair) {
  return LLVM::BitcastOp::create(b, b.getI32Type(), pair);
}

static Replacement lowerLoadRecord(Emitter &b, LoadRecordOp op,
                                   LoadRecordOp::Adaptor operands) {
  ArrayRef<int64_t> shape = op.getTile().getType().getShape();
  Int record = Int(b, op.getChunk()) * shape[1] + op.getRecord();
  Value address =
      advance(b, operands.getTile(), record * (shape[2] * 4) + op.getByte());
  VectorType type = op.getType();
  int64_t bytes = type.getNumElements() * type.getElementTypeBitWidth() / 8;
  return {LLVM::LoadOp::create(b, type, address, std::min<int64_t>(bytes, 16))};
}

/// Lanes 8i to 8i + 7 give the rows of the i-th 16-byte piece along K.
static Replacement lowerLoadFragments(Emitter &b, LoadFragmentsOp op,
                                      LoadFragmentsOp::Adaptor operands) {
  TileType tile = op.getTile().getType();
  Int lane = getLane(b);
  Int byte = getTileByte(tile, (lane % 8).min(tile.getShape()[0] - 1),
                         Int(b, op.getK()), lane / 8);
  Value address = advance(b, operands.getTile(),
                          byte + int64_t{op.getRow()} * TileType::kLineBytes);
  Value loaded = NVVM::LdMatrixOp::create(
      b,
      LLVM::LLVMStructType::getLiteral(b.getContext(),
                                       SmallVector<Type>(4, b.getI32Type())),
      address, 4, NVVM::MMALayout::row,
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  auto pairs = llvm::map_to_vector(getMembers(b, loaded), [&](Value word) {
    return asPair(b, word, tile.getElementType());
  });
  VectorType type = op.getFirst().getType();
  return {putTogether(b, type, ArrayRef(pairs).take_front(2)),
          putTogether(b, type, ArrayRef(pairs).drop_front(2))};
}

static Replacement lowerDecode(Emitter &b, DecodeOp op, DecodeOp::Adaptor) {
  auto type = cast<FloatType>(op.getType().getElementType());
  CodeField field =
      getCodeField(op.getCode(), type, op.getColumn(), op.getUnit());
  auto bits = static_cast<int>(op.getCode().getIntOrFloatBitWidth());
  auto inBothHalves = [&](int64_t half) { return Int::i32(b, half * 0x10001); };
  auto moveTo = [&](int position) {
    int distance = position - static_cast<int>(op.getShift());
    Int word(b, op.getWord());
    return distance < 0 ? word >> -distance : word << distance;
  };
  // With two constants, ptxas would take two instructions for each of these.
  auto combine = [&](StringRef table, Value word, int64_t mask, int64_t other) {
    return asPair(
        b,
        emitAssembly(b, b.getI32Type(),
                     ("lop3.b32 $0, $1, $2, $3, " + table + ";").str(),
                     "=r,r,n,n",
                     {word, inBothHalves(mask), inBothHalves(other)},
                     /*hasSideEffects=*/false),
        type);
  };
  constexpr StringLiteral kMaskThenSet = "0xea", kMaskThenFlip = "0x6a";

  Int word = moveTo(field.position);
  int64_t mask = ((1 << bits) - 1) << field.position;
  int64_t top = 1 << (field.position + bits - 1);
  if (isa<FloatType>(op.getCode()))
    return {asPair(b,
                   (word & inBothHalves(mask - top)) |
                       (moveTo(16 - bits) & inBothHalves(0x8000)),
                   type)};
  if (field.exponent == 0)
    return {asPair(b, word & inBothHalves(mask), type)};
  if (!field.overflows)
    return {combine(kMaskThenSet, word, mask, field.exponent)};
  // The top bit lands on the exponent's lowest: (128 + low) - (top ? 128 :
  // 256).
  Value low = combine(kMaskThenSet, word, mask - top, field.exponent);
  Value high = combine(kMaskThenFlip, word, top, field.exponent | top);
  return {arith::SubFOp::create(b, low, high)};
}

static Replacement lowerMma(Emitter &b, MmaOp op, MmaOp::Adaptor) {
  bool isHalf = op.getWeights().getType().getElementType().isF16();
  // NVVM takes pairs of f16 as they are, and pairs of bf16 as words.
  auto getRegisters = [&](Value fragment) {
    return llvm::map_to_vector(takeApart(b, fragment, 1), [&](Value pair) {
      return isHalf ? pair : asWord(b, pair);
    });
  };
  NVVM::MMATypes type = isHalf ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  SmallVector<Value> weights = getRegisters(op.getWeights());
  SmallVector<Value> input = getRegisters(op.getInput());
  Value sums = NVVM::MmaOp::create(
      b,
      LLVM::LLVMStructType::getLiteral(b.getContext(),
                                       SmallVector<Type>(4, b.getF32Type())),
      weights, input, takeApart(b, op.getSums(), 1), {16, 8, 16}, std::nullopt,
      std::nullopt, std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return {putTogether(b, op.getType(), getMembers(b, sums))};
}

static Replacement lowerPin(Emitter &b, PinOp op, PinOp::Adaptor) {
  return {pin(b, op.getValue())};
}

/// NVVM's own `wgmma` cannot take A from registers.
static SmallVector<Value> emitWgmma(ImplicitLocOpBuilder &b, Type element,
                                    ArrayRef<Value> sums,
                                    ArrayRef<Value> weights, Value descriptor) {
  size_t count = sums.size();
  auto list = [](size_t first, size_t end, StringRef prefix) {
    return llvm::join(
        llvm::map_range(llvm::seq(first, end),
                        [&](size_t i) { return (prefix + Twine(i)).str(); }),
        ",");
  };
  std::string text =
      llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} "
                    "{{{2}}, {{{3}}, ${4}, "
                    "1, 1, 1, 0;",
                    2 * count, element, list(0, count, "$"),
                    list(2 * count, 2 * count + 4, "$"), 2 * count + 4);
  std::string constraints =
      llvm::join(SmallVector<StringRef>(count, "=f"), ",") + "," +
      list(0, count, "") + ",r,r,r,r,l";
  SmallVector<Value> operands(sums);
  llvm::append_range(operands, weights);
  operands.push_back(descriptor);
  return getMembers(b, emitAssembly(b, ValueRange(sums).getTypes(), text,
                                    constraints, operands,
                                    /*hasSideEffects=*/true));
}

/// A matrix descriptor, with addresses and strides in units of 16 bytes:
///
///   | 63..62: 128-byte swizzle | 45..32: stride of 8 rows | 13..0: address |
static Value describe(ImplicitLocOpBuilder &b, Value address) {
  constexpr int64_t kLayout = int64_t{1} << 62 | 8 * TileType::kLineBytes / 16
                                                     << 32;
  return getMatrixAddress(b, address) | kLayout;
}

static Replacement lowerWarpgroupMma(Emitter &b, WarpgroupMmaOp op,
                                     WarpgroupMmaOp::Adaptor operands) {
  TileType tile = op.getTile().getType();
  auto weights =
      llvm::map_to_vector(takeApart(b, op.getWeights(), 2),
                          [&](Value pair) { return pin(b, asWord(b, pair)); });
  SmallVector<Value> sums = takeApart(b, op.getSums(), 2);
  Int panel = Int(b, op.getK()) / tile.getPanelWidth();
  Int descriptor(b, describe(b, advance(b, operands.getTile(),
                                        panel * (tile.getShape()[0] *
                                                 TileType::kLineBytes))));

  NVVM::WgmmaFenceAlignedOp::create(b);
  for (int64_t i = 0; i < 4; ++i)
    sums = emitWgmma(b, tile.getElementType(), sums,
                     ArrayRef(weights).slice(4 * i, 4), descriptor + 2 * i);
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  if (!op.getAsync()) {
    NVVM::WgmmaWaitGroupSyncOp::create(b, 0);
    for (Value &sum : sums)
      sum = pin(b, sum);
  }
  return {putTogether(b, op.getType(), sums)};
}

static Replacement lowerMmaWait(Emitter &b, MmaWaitOp op, MmaWaitOp::Adaptor) {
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

void kernel::populateFragmentPatterns(const Converter &converter,
                                      RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerLoadRecord, lowerLoadFragments,
               lowerDecode, lowerMma, lowerPin, lowerWarpgroupMma,
               lowerMmaWait);
}
