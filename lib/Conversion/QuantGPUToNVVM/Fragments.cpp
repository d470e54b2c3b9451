//===- Fragments.cpp - A warp's loads and products ------------------------===//

#include "Patterns.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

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

static Replacement lowerLoadScales(Emitter &b, LoadScalesOp op,
                                   LoadScalesOp::Adaptor operands) {
  Int number = Int(b, op.getChunk()) * op.getTile().getType().getShape()[1] +
               getLane(b) % 4 * 2 + op.getRow();
  return {LLVM::LoadOp::create(b, op.getType(),
                               advance(b, operands.getTile(), number * 4), 8)};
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

static Replacement lowerStoreIf(Emitter &b, StoreIfOp op, StoreIfOp::Adaptor) {
  auto layout = memref::ExtractStridedMetadataOp::create(b, op.getBuffer());
  Value address = getGlobal(b, layout.getBaseBuffer());
  auto move = [&](Value count, Value stride) {
    Int bytes = Int(b, stride) *
                (op.getBuffer().getType().getElementTypeBitWidth() / 8);
    address = advance(b, address, (bytes * count).to(b.getI64Type()));
  };
  // The row comes last, as it alone differs between a thread's stores.
  move(layout.getOffset(), Int::index(b, 1));
  for (auto [index, stride] :
       llvm::reverse(llvm::zip(op.getIndices(), layout.getStrides())))
    move(index, stride);
  int64_t bits = StoreIfOp::getBits(op.getValue().getType());
  StringRef kind = bits == 16 ? "h" : bits == 32 ? "r" : "l";
  emitAssembly(
      b, {}, ("@$0 st.global.b" + Twine(bits) + " [$1], $2;").str(),
      ("b,l," + kind + ",~{memory}").str(),
      {op.getCondition(), address,
       LLVM::BitcastOp::create(b, b.getIntegerType(bits), op.getValue())},
      /*hasSideEffects=*/true);
  return {};
}

static Replacement lowerPin(Emitter &b, PinOp op, PinOp::Adaptor) {
  return {pin(b, op.getValue())};
}

void kernel::populateFragmentPatterns(const Converter &converter,
                                      RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerLoadRecord, lowerLoadFragments,
               lowerLoadScales, lowerMma, lowerStoreIf, lowerPin);
}
