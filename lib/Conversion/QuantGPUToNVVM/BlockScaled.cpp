//===- BlockScaled.cpp - FP4 on the tensor cores --------------------------===//

#include "Patterns.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Target/PanelLayout.h"
#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;
using ext::RecordAttr;

/// One instruction takes this much of K.
static constexpr int64_t kMmaDepth = 64;

static Replacement lowerScaledMma(Emitter &b, ScaledMmaOp op,
                                  ScaledMmaOp::Adaptor) {
  bool isNarrow = isa<Float8E4M3FNType>(op.getScale());
  // Thread selector 0 takes the weights' scales from lanes 0 and 1 of each
  // four, and the input's from lane 0.
  Value first = Int::constant(b, b.getI16Type(), 0);
  Value byte =
      Int::constant(b, b.getI16Type(), isNarrow ? 0 : 2 * op.getHalf());
  SmallVector<Value> weights = takeApart(b, op.getWeights(), 1),
                     input = takeApart(b, op.getInput(), 1);
  Value sums = NVVM::MmaBlockScaleOp::create(
      b,
      LLVM::LLVMStructType::getLiteral(b.getContext(),
                                       SmallVector<Type>(4, b.getF32Type())),
      weights, input, takeApart(b, op.getSums(), 1), op.getWeightScales(), byte,
      first, op.getInputScales(), byte, first, {16, 8, kMmaDepth},
      std::array{NVVM::MMATypes::e2m1, NVVM::MMATypes::e2m1},
      isNarrow ? NVVM::ScaleVecSize::X4 : NVVM::ScaleVecSize::X2,
      isNarrow ? NVVM::BlockScaleFormat::UE4M3 : NVVM::BlockScaleFormat::UE8M0,
      isNarrow ? NVVM::MMABlockScaleKind::MXF4NVF4
               : NVVM::MMABlockScaleKind::MXF4);
  return {putTogether(b, op.getType(), getMembers(b, sums))};
}

// Tensor memory has a lane for each of the weights' 128 lines. Its columns
// hold:
//
//   | 128 sums, one for each row | 8 for weights' scales | 8 for input's | ...
//   |
//
// The scales repeat for each step that can be in flight.
//
// In shared memory, the barrier that says the sums are ready is followed by the
// address that the allocation returns.
static constexpr int64_t kScaleTileWidth = 4;
static constexpr int64_t kWeightScales = RecordAttr::kPanelLines;
static constexpr int64_t kInputScales = kWeightScales + 2 * kScaleTileWidth;
static constexpr int64_t kStepColumns = 4 * kScaleTileWidth;
static constexpr int64_t kColumns =
    kWeightScales + kMaxPanelStages * kStepColumns;

static Value getAddressSlot(Emitter &b, Value barrier) {
  return advance(b, barrier, Int::i32(b, kBarrierBytes));
}

/// An address has the lane in its high half.
static Value getTensorAddress(Emitter &b, Value barrier, Int offset) {
  Int base(b,
           LLVM::LoadOp::create(b, b.getI32Type(), getAddressSlot(b, barrier)));
  return LLVM::IntToPtrOp::create(
      b, getPointerType(b.getContext(), NVVM::NVVMMemorySpace::Tensor),
      Value(base + Value(offset)));
}

/// The roles start with a barrier, which makes the address visible. A block
/// takes all shared memory, so no other on its SM holds tensor memory.
static Replacement lowerCreate(Emitter &b, TensorMemoryCreateOp op,
                               TensorMemoryCreateOp::Adaptor) {
  Value barrier = getShared(b, op.getBarriersAttr().getInt());
  emitIf(b, getThread(b).equals(0), [&] {
    NVVM::MBarrierInitOp::create(b, barrier, Int::i32(b, 1), nullptr);
  });
  emitIf(b, getWarp(b).equals(0), [&] {
    NVVM::Tcgen05AllocOp::create(b, getAddressSlot(b, barrier),
                                 Int::i32(b, kColumns));
    NVVM::Tcgen05RelinquishAllocPermitOp::create(b);
  });
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  return {barrier};
}

/// Lines of 16 bytes without a swizzle, with addresses and strides in that
/// unit:
///
///   | 47..46: 1 | 45..32: stride of 8 lines | 29..16: stride along K | 13..0:
///   address |
static Value describe(Emitter &b, Value panel, int64_t offset,
                      int64_t strideAlongK) {
  int64_t layout = int64_t{1} << 46 | 8 * kPieceLineBytes / 16 << 32 |
                   strideAlongK / 16 << 16;
  return getMatrixAddress(b, advance(b, panel, Int::i32(b, offset)))
             .to(b.getI64Type()) |
         layout;
}

///   | 30..29: A's first scale | 28..24: M / 16 | 23: E8M0 | 22..17: N / 8 |
///   | 12..10, 9..7: B and A are E2M1 | 5..4: B's first scale |
static int64_t describeInstruction(bool isPower, int64_t firstScale) {
  constexpr int64_t kLines = RecordAttr::kPanelLines;
  return firstScale << 29 | kLines / 16 << 24 | int64_t{isPower} << 23 |
         kLines / 8 << 17 | 1 << 10 | 1 << 7 | firstScale << 4;
}

/// A multiplication waits for the copies, and the multiplications into the same
/// sums, that its thread issued before.
static Replacement lowerMma(Emitter &b, TensorMemoryMmaOp op,
                            TensorMemoryMmaOp::Adaptor operands) {
  bool isPower = isa<Float8E8M0FNUType>(op.getRecord().getScale());
  int64_t scalesPerMma = kMmaDepth / op.getRecord().getGroup();
  Int step(b, op.getStep());
  auto getColumn = [&](int64_t column) {
    return getTensorAddress(b, operands.getMemory(),
                            step % kMaxPanelStages * kStepColumns + column);
  };
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
  emitIf(b, elect(b), [&] {
    for (auto [panel, column] :
         {std::pair(operands.getWeights(), kWeightScales),
          std::pair(operands.getInput(), kInputScales)})
      for (int64_t tile = 0;
           tile < op.getRecord().getGroups() / kScaleTileColumns; ++tile) {
        Value target = getColumn(column + tile * kScaleTileWidth);
        NVVM::Tcgen05CpOp::create(
            b, NVVM::Tcgen05CpShape::SHAPE_32x128b, NVVM::CTAGroupKind::CTA_1,
            NVVM::Tcgen05CpMulticast::WARPX4, /*srcFormat=*/nullptr, target,
            describe(b, panel, kPanelCodeBytes + tile * kScaleTileBytes, 0));
      }
    for (int64_t i = 0; i < RecordAttr::kDepth / kMmaDepth; ++i) {
      int64_t codes = i * kMmaDepth / kPieceDepth * kPanelPieceBytes;
      int64_t scales = i * scalesPerMma / kScaleTileColumns * kScaleTileWidth;
      SmallVector<Value> arguments = {
          getTensorAddress(b, operands.getMemory(), Int::i32(b, 0)),
          describe(b, operands.getWeights(), codes, kPanelPieceBytes),
          describe(b, operands.getInput(), codes, kPanelPieceBytes),
          Int::i32(b, describeInstruction(isPower, i * scalesPerMma %
                                                       kScaleTileColumns)),
          i == 0 ? step.differs(0) : Int::constant(b, b.getI1Type(), 1),
          getColumn(kWeightScales + scales),
          getColumn(kInputScales + scales)};
      NVVM::Tcgen05MMABlockScaleOp::create(
          b,
          isPower ? NVVM::MMABlockScaleKind::MXF4
                  : NVVM::MMABlockScaleKind::MXF4NVF4,
          NVVM::CTAGroupKind::CTA_1,
          isPower ? NVVM::Tcgen05MMABlockScale::BLOCK32
                  : NVVM::Tcgen05MMABlockScale::BLOCK16,
          NVVM::Tcgen05MMACollectorOp::DISCARD, arguments[0], arguments[1],
          arguments[2], arguments[3], arguments[4], arguments[5], arguments[6]);
    }
  });
  return {};
}

/// Each warp can reach its own 32 lanes. For each eight columns, the load gives
/// a thread two neighbours in lane g, and two in lane g + 8: a fragment of
/// sums.
static Replacement lowerLoad(Emitter &b, TensorMemoryLoadOp op,
                             TensorMemoryLoadOp::Adaptor operands) {
  Value barrier = operands.getMemory();
  Int warp = getWarp(b);
  emitIf(b, warp.equals(0), [&] {
    emitIf(b, elect(b),
           [&] { NVVM::Tcgen05CommitOp::create(b, barrier, nullptr); });
  });
  awaitPhase(b, barrier, Int::i32(b, 0));
  NVVM::SyncWarpOp::create(b, Int::i32(b, -1));
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);

  SmallVector<Value> sums;
  for (int64_t record = 0; record < op.getType().getDimSize(0); ++record) {
    Value address = getTensorAddress(
        b, barrier, (warp * kWarpSize + record * RecordAttr::kColumns) << 16);
    sums.append(takeApart(
        b,
        NVVM::Tcgen05LdOp::create(
            b, VectorType::get(4 * op.getType().getDimSize(1), b.getI32Type()),
            /*pack=*/false, NVVM::Tcgen05LdStShape::SHAPE_16X256B, address,
            /*offset=*/nullptr),
        1));
  }
  NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::LOAD);
  for (Value &sum : sums)
    sum = LLVM::BitcastOp::create(b, b.getF32Type(), pin(b, sum));

  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  synchronizeWarps(b, /*number=*/1, kWarpgroupWarps);
  emitIf(b, warp.equals(0), [&] {
    NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
    Value address = getTensorAddress(b, barrier, Int::i32(b, 0));
    NVVM::Tcgen05DeallocOp::create(b, address, Int::i32(b, kColumns));
  });
  return {putTogether(b, op.getType(), sums)};
}

void kernel::populateBlockScaledPatterns(const Converter &converter,
                                         RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerScaledMma, lowerCreate, lowerMma,
               lowerLoad);
}
