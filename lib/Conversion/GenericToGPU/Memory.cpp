//===- Memory.cpp - Loads and stores in runs ------------------------------===//

#include "Memory.h"

#include "quant-opt/Support/Emit.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;

static constexpr int64_t kMaxRunBytes = 16;
/// What a block of code loads early has to wait in registers.
static constexpr int64_t kMaxHoistedBytes = 256;

struct Memory::Place {
  /// The buffer's allocation, as one axis.
  Value flat;
  Index offset;
  /// A run of this many, at a multiple of it, is aligned and inside the buffer.
  int64_t run;
  int64_t elementBytes;
};

Index Memory::getSize(Value buffer, int64_t dim) {
  return indexer.get(
      indexer
          .recall(Key("size", buffer, dim),
                  [&]() -> SmallVector<Value> {
                    return {b.createOrFold<memref::DimOp>(buffer, dim)};
                  })
          .front());
}

Memory::Place Memory::locate(Value buffer, ArrayRef<Index> at) {
  auto type = cast<MemRefType>(buffer.getType());
  Type element = type.getElementType();
  int64_t bytes =
      element.isIntOrFloat() ? element.getIntOrFloatBitWidth() / 8 : 0;
  int64_t run = llvm::isPowerOf2_64(bytes) && !at.empty()
                    ? std::max<int64_t>(kMaxRunBytes / bytes, 1)
                    : 1;
  auto restrict = [&](int64_t size) {
    run = ShapedType::isDynamic(size) ? 1 : std::gcd(run, size);
  };
  if (!at.empty())
    restrict(type.getShape().back());

  Index offset;
  if (type.getLayout().isIdentity()) {
    for (auto [dim, index] : llvm::enumerate(at))
      offset =
          (dim == 0 ? offset : indexer.multiply(offset, getSize(buffer, dim))) +
          index;
  } else {
    auto [strides, first] = type.getStridesAndOffset();
    SmallVector<Value> metadata =
        indexer.recall(Key("metadata", buffer), [&]() -> SmallVector<Value> {
          return memref::ExtractStridedMetadataOp::create(b, buffer)
              ->getResults();
        });
    auto choose = [&](int64_t known, Value value) {
      return ShapedType::isDynamic(known) ? indexer.get(value) : known;
    };
    offset = choose(first, metadata[1]);
    restrict(first);
    for (auto [dim, index] : llvm::enumerate(at)) {
      offset = offset +
               indexer.multiply(
                   index, choose(strides[dim], metadata[2 + at.size() + dim]));
      restrict(dim + 1 < at.size() ? strides[dim] : strides[dim] == 1 ? 0 : 1);
    }
  }

  Value flat = indexer
                   .recall(Key("flat", buffer),
                           [&]() -> SmallVector<Value> {
                             // No access is checked against the size, which
                             // only has to be large enough.
                             constexpr int64_t kAnySize = int64_t{1} << 48;
                             return {memref::ReinterpretCastOp::create(
                                 b,
                                 MemRefType::get(kAnySize, element,
                                                 MemRefLayoutAttrInterface(),
                                                 type.getMemorySpace()),
                                 buffer,
                                 /*offset=*/0, ArrayRef(kAnySize),
                                 ArrayRef<int64_t>(1))};
                           })
                   .front();
  return {flat, offset, offset.getAlignment(run), bytes};
}

Value Memory::load(Value buffer, ArrayRef<Index> at) {
  Place place = locate(buffer, at);
  int64_t lane = llvm::mod(place.offset.constant, place.run);
  Index start = place.offset + -lane;
  Value loaded =
      indexer
          .recall(
              Key("run", buffer, start, place.run),
              [&]() -> SmallVector<Value> {
                Value index = indexer.emit(start);
                Operation *op = nullptr;
                if (place.run == 1) {
                  op = memref::LoadOp::create(b, place.flat, index);
                } else {
                  auto wide = vector::LoadOp::create(
                      b,
                      VectorType::get(place.run, getElementTypeOrSelf(buffer)),
                      place.flat, index);
                  wide.setAlignment(place.run * place.elementBytes);
                  op = wide;
                }
                if (!cast<MemRefType>(buffer.getType()).getMemorySpace())
                  globalLoads.insert(op);
                return op->getResults();
              })
          .front();
  if (place.run == 1)
    return loaded;
  return indexer
      .recall(Key("lane", loaded, lane),
              [&]() -> SmallVector<Value> {
                return {vector::ExtractOp::create(b, loaded, lane)};
              })
      .front();
}

void Memory::store(Value buffer, ArrayRef<Result> results, Value condition) {
  SmallVector<std::tuple<Place, Value, Value>> runs;
  while (!results.empty()) {
    Place place = locate(buffer, results.front().at);
    int64_t count = 1, limit = std::gcd(place.run, place.offset.constant);
    for (; count < std::min(limit, std::ssize(results)); ++count)
      if (Index gap =
              locate(buffer, results[count].at).offset + place.offset * -1;
          !gap.terms.empty() || gap.constant != count)
        break;
    place.run = static_cast<int64_t>(llvm::bit_floor<uint64_t>(count));
    Value value = results.front().value;
    if (place.run > 1)
      value = vector::FromElementsOp::create(
          b, VectorType::get(place.run, value.getType()),
          llvm::map_to_vector(
              results.take_front(place.run),
              [](const Result &result) { return result.value; }));
    runs.emplace_back(place, indexer.emit(place.offset), value);
    results = results.drop_front(place.run);
  }
  emitIf(b, condition, [&] {
    for (auto &[place, index, value] : runs) {
      if (place.run == 1)
        memref::StoreOp::create(b, value, place.flat, index);
      else
        vector::StoreOp::create(b, value, place.flat, index)
            .setAlignment(place.run * place.elementBytes);
    }
  });
}

/// Whether other ops must keep their order with `op`.
static bool isFixed(Operation *op) {
  return op->getNumRegions() != 0 || isa<gpu::ShuffleOp>(op) ||
         hasEffect<MemoryEffects::Write>(op);
}

bool Memory::hoist(Operation *op, Operation *anchor) {
  if (!op || op->getBlock() != anchor->getBlock() ||
      op->isBeforeInBlock(anchor))
    return true;
  if (isFixed(op) || (!isMemoryEffectFree(op) && !globalLoads.contains(op)) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return hoist(operand.getDefiningOp(), anchor);
      }))
    return false;
  op->moveBefore(anchor);
  return true;
}

void Memory::hoistLoads() {
  DenseMap<Block *, Operation *> anchors;
  DenseMap<Block *, uint64_t> bytes;
  for (Operation *op : globalLoads) {
    auto [entry, isNew] = anchors.try_emplace(op->getBlock());
    for (Operation &other : *op->getBlock())
      if (isNew && !entry->second && isFixed(&other))
        entry->second = &other;
    bytes[op->getBlock()] += std::max<uint64_t>(
        DataLayout().getTypeSize(op->getResult(0).getType()), 4);
    if (entry->second && bytes[op->getBlock()] <= kMaxHoistedBytes)
      hoist(op, entry->second);
  }
}
