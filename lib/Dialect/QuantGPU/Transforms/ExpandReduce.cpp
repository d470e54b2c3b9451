//===- ExpandReduce.cpp - From partial sums to results --------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/ReadValues.h"
#include "quant-opt/Target/Resources.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_EXPANDREDUCEPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

namespace {
/// Emits a `reduce`'s epilogue for the fragments of one record. What depends on
/// the column alone, such as the load of a bias, is emitted once.
class Epilogue {
public:
  Epilogue(ImplicitLocOpBuilder &b, ReduceOp op, Int record, Int lane)
      : b(b), op(op), lane(lane) {
    Block *body = op.getBody();
    shared.map(body->getArgument(1),
               Value(record * ext::RecordAttr::kColumns + lane / 4 * 2));
    for (Operation &nested : *body) {
      SetVector<Value> read = getReadValues(&nested);
      bool isShared =
          nested.getNumResults() != 0 && llvm::all_of(read, [&](Value operand) {
            return operand.getParentBlock() != body || shared.contains(operand);
          });
      if (isShared)
        b.clone(nested, shared);
      else
        perRow.push_back(&nested);
    }
  }

  /// Takes the `totals` of consecutive row groups. All their loads go above all
  /// their stores, which LLVM cannot know to be safe.
  void emit(Int firstGroup, ValueRange totals) {
    int64_t rows = op.getSchedule().getRows();
    SmallVector<std::pair<Int, IRMapping>> pending;
    for (auto [i, fragment] : llvm::enumerate(totals))
      for (int64_t e = 0; e < std::min<int64_t>(2, rows); ++e) {
        Int row = (firstGroup + static_cast<int64_t>(i)) * 8 + lane % 4 * 2 + e;
        IRMapping &mapping = pending.emplace_back(row, shared).second;
        mapping.map(op.getBody()->getArgument(0), Value(row));
        mapping.map(op.getBody()->getArgument(2),
                    vector::ShuffleOp::create(b, fragment, fragment,
                                              ArrayRef({e, e + 2})));
        for (Operation *nested : perRow)
          if (nested->getNumResults() != 0)
            b.clone(*nested, mapping);
      }
    for (auto &[row, mapping] : pending)
      emitIf(b, rows < 8 ? row < rows : Int::constant(b, b.getI1Type(), 1),
             [&] {
               for (Operation *nested : perRow)
                 if (nested->getNumResults() == 0)
                   b.clone(*nested, mapping);
             });
  }

  /// The row groups to take at once: several if each has loads to wait for.
  int64_t getBatch() const {
    return llvm::any_of(perRow, llvm::IsaPred<memref::LoadOp>) ? 4 : 1;
  }

private:
  ImplicitLocOpBuilder &b;
  ReduceOp op;
  Int lane;
  IRMapping shared;
  SmallVector<Operation *> perRow;
};
} // namespace

static Value getFragment(ImplicitLocOpBuilder &b, ReduceOp op, int64_t record,
                         int64_t rowGroup) {
  Value sums =
      vector::ExtractOp::create(b, op.getSums(), ArrayRef({record, rowGroup}));
  if (op.getSchedule().getRows() > 1)
    return sums;
  // Nothing reads the second row, which spares the loop its arithmetic.
  return vector::ShuffleOp::create(b, sums, floatConstant(b, sums.getType(), 0),
                                   ArrayRef<int64_t>{0, 4, 2, 4});
}

static void finishInRegisters(ImplicitLocOpBuilder &b, ReduceOp op) {
  ext::ScheduleAttr schedule = op.getSchedule();
  Int firstRecord = getWarpShare(b, schedule).firstRecord;
  for (int64_t t = 0; t < schedule.getRecords(); ++t) {
    // Otherwise every row's address is computed ahead of the loop over tiles,
    // or kept from one record to the next.
    Int lane = Int(b, PinOp::create(b, getThread(b))) % kWarpSize;
    Epilogue epilogue(b, op, firstRecord + t, lane);
    int64_t groups = schedule.getRowGroups(), batch = epilogue.getBatch();
    for (int64_t first = 0; first < groups; first += batch)
      epilogue.emit(Int::i32(b, first),
                    llvm::map_to_vector(
                        llvm::seq(first, std::min(first + batch, groups)),
                        [&](int64_t r) { return getFragment(b, op, t, r); }));
  }
}

/// The tile's fragments are dealt to the cluster's blocks in turn. A mailbox is
/// laid out by fragment, part and lane, so each warp sends and reads whole
/// lines. Pushing sums saves the round trip that pulling them would take.
static void exchange(ImplicitLocOpBuilder &b, ReduceOp op, Value mailbox) {
  ext::ScheduleAttr schedule = op.getSchedule();
  int64_t split = schedule.getSplit(), parts = schedule.getParts();
  int64_t rowGroups = schedule.getRowGroups();
  int64_t perQuad = getLanesPerQuad(schedule), lanes = 8 * perQuad;
  Int lane = getLane(b), rank = getRank(b, schedule);
  Int holdsRows =
      perQuad == 4 ? Int::constant(b, b.getI1Type(), 1) : lane % 4 < perQuad;
  Int laneSlot = perQuad == 4 ? lane : lane / 4 * perQuad + lane % 4 % perQuad;
  auto getSlot = [&](Int owned, auto part) {
    return (owned * parts + part) * lanes + laneSlot;
  };

  WarpShare share = getWarpShare(b, schedule);
  Int part = rank * schedule.getWarpsK() + share.chunk;
  MailboxOpenOp::create(b, mailbox);
  emitIf(b, holdsRows, [&] {
    for (int64_t t = 0; t < schedule.getRecords(); ++t)
      for (int64_t r = 0; r < rowGroups; ++r) {
        Int fragment = (share.firstRecord + t) * rowGroups + r;
        MailboxSendOp::create(b, mailbox, getSlot(fragment / split, part),
                              fragment % split, getFragment(b, op, t, r));
      }
  });

  Int count = (Int::i32(b, schedule.getTileRecords() * rowGroups) +
               (split - 1) - rank) /
              split;
  MailboxWaitOp::create(b, mailbox, count * (parts * lanes));
  auto loop = scf::ForOp::create(b, getWarp(b), count,
                                 Int::i32(b, schedule.getWarps()));
  b.setInsertionPointToStart(loop.getBody());
  Int owned(b, loop.getInductionVar());
  Int fragment = owned * split + rank;
  Epilogue epilogue(b, op, fragment / rowGroups, lane);
  Value totals;
  for (int64_t i = 0; i < parts; ++i) {
    Value sums = MailboxReadOp::create(b, VectorType::get(4, b.getF32Type()),
                                       mailbox, getSlot(owned, i));
    totals = totals ? arith::AddFOp::create(b, totals, sums) : sums;
  }
  epilogue.emit(fragment % rowGroups, totals);
}

static LogicalResult expand(ReduceOp op) {
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (!launch)
    return op.emitOpError("expected to be in a gpu.launch");
  ImplicitLocOpBuilder b(op.getLoc(), op);
  ext::ScheduleAttr schedule = op.getSchedule();
  if (schedule.getParts() == 1) {
    finishInRegisters(b, op);
  } else {
    auto top = OpBuilder::atBlockBegin(&launch.getBody().front());
    Value mailbox = MailboxCreateOp::create(
        top, op.getLoc(), b.getType<MailboxType>(getMailboxSlots(schedule)),
        schedule.getWarps(), schedule.getSplit(), /*over_rings=*/false,
        /*offset=*/nullptr, /*barriers=*/nullptr);
    exchange(b, op, mailbox);
  }
  IRRewriter(b).eraseOp(op);
  return success();
}

namespace {
struct ExpandReduce : kernel::impl::ExpandReducePassBase<ExpandReduce> {
  void runOnOperation() override {
    getOperation().walk([&](ReduceOp op) {
      if (failed(expand(op)))
        signalPassFailure();
    });
  }
};
} // namespace
