//===- Copies.cpp - From global to shared memory --------------------------===//

#include "Copies.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

/// What one lane copies at a time, where there is no copy engine.
static constexpr int64_t kPieceBytes = 16;

namespace {
/// A tile of records is one contiguous run for each chunk of K, of as many
/// records as the source has left.
struct Runs {
  SmallVector<std::pair<Value, Value>> toAndFrom;
  Int bytes;
};
} // namespace

static Runs getRuns(Emitter &b, RingPutOp op, Value data) {
  ArrayRef<int64_t> tile = op.getRing().getType().getTile().getShape();
  ArrayRef<int64_t> source = op.getSource().getType().getShape();
  int64_t recordBytes = tile[2] * 4;
  Int firstChunk(b, op.getOffsets()[0]), firstRecord(b, op.getOffsets()[1]);
  Int records =
      Int(b, b.createOrFold<memref::DimOp>(op.getSource(), 1)).toI32();
  Runs runs = {{}, (records - firstRecord).min(tile[1]) * recordBytes};
  Type i64 = b.getI64Type();
  Value base = getGlobal(b, op.getSource());
  for (int64_t i = 0; i < tile[0]; ++i) {
    Int chunk = (firstChunk + i).min(source[0] - 1);
    Int record = chunk.to(i64) * records.to(i64) + firstRecord.to(i64);
    Value to = advance(b, data, Int::i32(b, i * tile[1] * recordBytes));
    runs.toAndFrom.emplace_back(to, advance(b, base, record * recordBytes));
  }
  return runs;
}

static Value getCacheHint(Emitter &b, RingPutOp op) {
  if (!op.getReadOnce())
    return nullptr;
  return emitAssembly(b, b.getI64Type(),
                      "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;",
                      "=l", {}, /*hasSideEffects=*/false);
}

static void copyRecordsInBulk(Emitter &b, RingPutOp op, Value data,
                              Value barrier) {
  Runs runs = getRuns(b, op, data);
  expectBytes(b, barrier, runs.bytes * std::ssize(runs.toAndFrom));
  Value hint = getCacheHint(b, op);
  for (auto [to, from] : runs.toAndFrom)
    NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
        b, to, from, barrier, runs.bytes,
        /*multicastMask=*/nullptr, hint);
}

/// Describes the source in front of the launch, and has the descriptor fetched
/// as the role starts, which is before it waits for anything.
static Value getTensorMap(Emitter &b, RingPutOp op, TileType box) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op->getParentOfType<gpu::LaunchOp>());
  Value map = TensorMapOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                  op.getSource(), box);
  Region *role = op->getParentRegion();
  while (isa<scf::ForOp>(role->getParentOp()))
    role = role->getParentRegion();
  b.setInsertionPointToStart(&role->front());
  NVVM::PrefetchOp::create(b, nullptr, nullptr, map, nullptr,
                           /*tensormap=*/true);
  return map;
}

static void copyMatrixInBulk(Emitter &b, RingPutOp op, Value data,
                             Value barrier) {
  TileType tile = op.getRing().getType().getTile();
  expectBytes(b, barrier, Int::i32(b, tile.getBytes()));
  SmallVector<int64_t> box(tile.getShape());
  SmallVector<Int, 2> first = {{b, op.getOffsets()[0]},
                               {b, op.getOffsets()[1]}};
  Value receivers;
  if (op.getRing().getDefiningOp<RingCreateOp>().getMulticast()) {
    // Each block's half is contiguous in the tile.
    int axis = box[1] / tile.getPanelWidth() % 2 == 0 ? 1 : 0;
    Int rank = getBlock(b) % 2;
    box[axis] /= 2;
    first[axis] = first[axis] + rank * box[axis];
    data = LLVM::AddrSpaceCastOp::create(
        b, getPointerType(b.getContext(), NVVM::NVVMMemorySpace::SharedCluster),
        advance(b, data, rank * (tile.getBytes() / 2)));
    receivers = Int::constant(b, b.getI16Type(), 0b11);
  }
  Value map = getTensorMap(
      b, op,
      b.getType<TileType>(box, tile.getElementType(), tile.getSwizzled()));
  SmallVector<Value> at = {Int::i32(b, 0), first[0],
                           first[1] / tile.getPanelWidth()};
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, data, map, at, barrier, ValueRange(), receivers, getCacheHint(b, op),
      NVVM::TMALoadMode::TILE, /*isCTAOnly=*/!receivers,
      /*group=*/nullptr, /*predicate=*/nullptr);
}

/// Deals the pieces of `bytes` bytes to the lanes; `copy` gets a piece's
/// offset.
static void forEachPiece(Emitter &b, Int bytes, function_ref<void(Int)> copy) {
  auto loop = scf::ForOp::create(b, getLane(b) * kPieceBytes, bytes,
                                 Int::i32(b, kWarpSize * kPieceBytes));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  copy(Int(b, loop.getInductionVar()));
}

/// What `bytes` leaves of the piece is zeroed.
static void copyPiece(Emitter &b, Value to, Value from, Value bytes = nullptr) {
  NVVM::CpAsyncOp::create(b, to, from, kPieceBytes,
                          NVVM::LoadCacheModifierKind::CG, bytes);
}

static void copyRecordsByLanes(Emitter &b, RingPutOp op, Value data) {
  Runs runs = getRuns(b, op, data);
  forEachPiece(b, runs.bytes, [&](Int offset) {
    for (auto [to, from] : runs.toAndFrom)
      copyPiece(b, advance(b, to, offset), advance(b, from, offset));
  });
}

/// The lanes cover four lines of a panel, and go down its rows.
static void copyEdgeByLanes(Emitter &b, RingPutOp op, Value data) {
  TileType tile = op.getRing().getType().getTile();
  int64_t rows = tile.getShape()[0], width = tile.getPanelWidth();
  int64_t depth = op.getSource().getType().getDimSize(1);
  Int firstRow(b, op.getOffsets()[0]), firstK(b, op.getOffsets()[1]);
  Int allRows = Int(b, memref::DimOp::create(b, op.getSource(), 0)).toI32();
  Type i64 = b.getI64Type();
  Value base = getGlobal(b, op.getSource());
  forEachPiece(b, Int::i32(b, rows * TileType::kLineBytes), [&](Int offset) {
    Int row = offset / TileType::kLineBytes;
    Int piece = offset % TileType::kLineBytes / kPieceBytes;
    Int source = (firstRow + row).min(allRows - 1).to(i64) * depth;
    for (int64_t panel = 0; panel < tile.getShape()[1] / width; ++panel) {
      Int k = firstK + panel * width;
      Int inside = (firstRow + row < allRows) & (k < depth);
      Int to = getTileByte(tile, row, Int::i32(b, panel * width), piece);
      Int from =
          (source + k.min(depth - width).to(i64)) * tile.getElementBytes() +
          (piece * kPieceBytes).to(i64);
      copyPiece(b, advance(b, data, to), advance(b, base, from),
                inside.toI32() * kPieceBytes);
    }
  });
}

/// One warp keeps up with the tensor cores only if it computes no addresses, so
/// a tile that lies inside the matrix is copied at constant offsets.
static void copyMatrixByLanes(Emitter &b, RingPutOp op, Value data) {
  constexpr int64_t kLinePieces = TileType::kLineBytes / kPieceBytes;
  constexpr int64_t kSwizzleRows = 8;
  TileType tile = op.getRing().getType().getTile();
  int64_t rows = tile.getShape()[0], columns = tile.getShape()[1];
  if (rows % kSwizzleRows != 0)
    return copyEdgeByLanes(b, op, data);
  int64_t depth = op.getSource().getType().getDimSize(1);
  Int firstRow(b, op.getOffsets()[0]), firstK(b, op.getOffsets()[1]);
  Int allRows = Int(b, memref::DimOp::create(b, op.getSource(), 0)).toI32();
  Int inside =
      (firstRow + (rows - 1) < allRows) & (firstK + (columns - 1) < depth);
  emitIf(b, inside.equals(0), [&] { copyEdgeByLanes(b, op, data); });
  emitIf(b, inside, [&] {
    Type i64 = b.getI64Type();
    Int row = getLane(b) / kLinePieces, piece = getLane(b) % kLinePieces;
    Int element = (firstRow + row).to(i64) * depth + firstK.to(i64);
    Value from = advance(b, getGlobal(b, op.getSource()),
                         element * tile.getElementBytes() +
                             (piece * kPieceBytes).to(i64));
    for (int64_t down = 0; down < rows; down += kWarpSize / kLinePieces) {
      int64_t phase = down % kSwizzleRows;
      Value to = advance(b, data,
                         getTileByte(tile, row + phase, Int::i32(b, 0), piece));
      for (int64_t k = 0; k < columns; k += tile.getPanelWidth()) {
        int64_t line = k / tile.getPanelWidth() * rows + down - phase;
        int64_t byte = (down * depth + k) * tile.getElementBytes();
        copyPiece(b, advance(b, to, Int::i32(b, line * TileType::kLineBytes)),
                  advance(b, from, Int::constant(b, i64, byte)));
      }
    }
  });
}

static void copyScales(Emitter &b, RingPutOp op, Value data) {
  ArrayRef<int64_t> shape = op.getRing().getType().getTile().getShape();
  int64_t chunks = op.getSource().getType().getDimSize(1);
  Int allRows = Int(b, memref::DimOp::create(b, op.getSource(), 0)).toI32();
  Value base = getGlobal(b, op.getSource());
  Type i64 = b.getI64Type();
  for (int64_t first = 0; first < shape[1]; first += kWarpSize)
    for (int64_t i = 0; i < shape[0]; ++i) {
      Int row = getLane(b) + first;
      Int from = (row + op.getOffsets()[0]).min(allRows - 1).to(i64) * chunks +
                 (Int(b, op.getOffsets()[1]) + i).min(chunks - 1).to(i64);
      emitIf(b, row < shape[1], [&] {
        NVVM::CpAsyncOp::create(b, advance(b, data, (row + i * shape[1]) * 4),
                                advance(b, base, from * 4), 4,
                                NVVM::LoadCacheModifierKind::CA, nullptr);
      });
    }
}

void kernel::emitCopy(Emitter &b, RingPutOp op, Value tile, Value barrier) {
  TileType type = op.getRing().getType().getTile();
  if (!isCopiedByLanes(type, b.target))
    return emitIf(b, elect(b), [&] {
      (op.getZeroFill() ? copyMatrixInBulk : copyRecordsInBulk)(b, op, tile,
                                                                barrier);
    });
  if (type.holdsScales())
    copyScales(b, op, tile);
  else
    (op.getZeroFill() ? copyMatrixByLanes : copyRecordsByLanes)(b, op, tile);
  NVVM::CpAsyncMBarrierArriveOp::create(b, barrier, /*noinc=*/true);
}
