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

  /// The row groups to take at once. Each batch waits for its loads, so they
  /// are as large as the registers that the loop over K has left free.
  int64_t getBatch() const {
    constexpr int64_t kFreeRegisters = 32;
    int64_t loads =
        llvm::count_if(perRow, llvm::IsaPred<memref::LoadOp, vector::LoadOp>);
    return loads == 0 ? 1 : std::max<int64_t>(kFreeRegisters / (2 * loads), 1);
  }

private:
  ImplicitLocOpBuilder &b;
  ReduceOp op;
  Int lane;
  IRMapping shared;
  SmallVector<Operation *> perRow;
};
} // namespace

static Value getFragment(ImplicitLocOpBuilder &b, ReduceOp op, int64_t number) {
  int64_t groups = op.getSchedule().getRowGroups();
  Value sums = vector::ExtractOp::create(
      b, op.getSums(), ArrayRef({number / groups, number % groups}));
  if (op.getSchedule().getRows() > 1)
    return sums;
  // Nothing reads the second row, which spares the loop its arithmetic.
  return vector::ShuffleOp::create(b, sums, floatConstant(b, sums.getType(), 0),
                                   ArrayRef<int64_t>{0, 4, 2, 4});
}

/// Runs the epilogue on a warp's fragments from `first` to `end`, which count
/// row groups and then records. `getTotal` gives each one's.
static void finish(ImplicitLocOpBuilder &b, ReduceOp op, int64_t first,
                   int64_t end, function_ref<Value(int64_t)> getTotal) {
  ext::ScheduleAttr schedule = op.getSchedule();
  int64_t groups = schedule.getRowGroups();
  Int firstRecord = getWarpShare(b, schedule).firstRecord;
  while (first < end) {
    // Otherwise every row's address is computed ahead of the loop over tiles,
    // or kept from one record to the next.
    Int lane = Int(b, PinOp::create(b, getThread(b))) % kWarpSize;
    Epilogue epilogue(b, op, firstRecord + first / groups, lane);
    for (int64_t limit = std::min(end, (first / groups + 1) * groups);
         first < limit;) {
      int64_t next = std::min(first + epilogue.getBatch(), limit);
      epilogue.emit(Int::i32(b, first % groups),
                    llvm::map_to_vector(llvm::seq(first, next), getTotal));
      first = next;
    }
  }
}

/// The warps that hold parts of the same sums each finish a run of the
/// fragments, and push the others to their owners, which saves the round trip
/// of pulling. A mailbox is laid out by warp along N, fragment, other part and
/// lane, so each warp sends and reads whole lines.
static void exchange(ImplicitLocOpBuilder &b, ReduceOp op, Value mailbox) {
  ext::ScheduleAttr schedule = op.getSchedule();
  int64_t parts = schedule.getParts(), warpsK = schedule.getWarpsK();
  int64_t fragments = int64_t{schedule.getRecords()} * schedule.getRowGroups();
  auto getFirst = [&](int64_t part) {
    return llvm::divideCeilSigned(part * fragments, parts);
  };
  int64_t perQuad = getLanesPerQuad(schedule), lanes = 8 * perQuad;
  Int lane = getLane(b), rank = getRank(b, schedule);
  Int holdsRows =
      perQuad == 4 ? Int::constant(b, b.getI1Type(), 1) : lane % 4 < perQuad;
  Int laneSlot = perQuad == 4 ? lane : lane / 4 * perQuad + lane % 4 % perQuad;
  WarpShare share = getWarpShare(b, schedule);
  Int part = rank * warpsK + share.chunk;
  Int ownSlot = share.firstRecord / schedule.getRecords() *
                    (getMailboxSlots(schedule) / schedule.getWarpsN()) +
                laneSlot;
  auto getSlot = [&](int64_t owner, int64_t fragment, Int other) {
    return ownSlot + other * lanes +
           (fragment - getFirst(owner / warpsK * warpsK)) * (parts - 1) * lanes;
  };
  auto forEachOwner = [&](function_ref<void(int64_t, int64_t, int64_t)> visit) {
    for (int64_t owner = 0; owner < parts; ++owner)
      if (getFirst(owner) < getFirst(owner + 1))
        visit(owner, getFirst(owner), getFirst(owner + 1));
  };

  MailboxOpenOp::create(b, mailbox);
  forEachOwner([&](int64_t owner, int64_t first, int64_t end) {
    emitIf(b, holdsRows & part.differs(owner), [&] {
      Int other = part - (Int::i32(b, owner) < part).toI32();
      for (int64_t i = first; i < end; ++i)
        MailboxSendOp::create(b, mailbox, getSlot(owner, i, other),
                              Int::i32(b, owner / warpsK),
                              getFragment(b, op, i));
    });
  });
  Int owned = ((rank + 1) * fragments).ceilDiv(schedule.getSplit()) -
              (rank * fragments).ceilDiv(schedule.getSplit());
  MailboxWaitOp::create(b, mailbox,
                        owned * (schedule.getWarpsN() * (parts - 1) * lanes));
  forEachOwner([&](int64_t owner, int64_t first, int64_t end) {
    emitIf(b, part.equals(owner), [&] {
      finish(b, op, first, end, [&](int64_t i) {
        Value total = getFragment(b, op, i);
        for (int64_t other = 0; other < parts - 1; ++other)
          total = arith::AddFOp::create(
              b, total,
              MailboxReadOp::create(b, total.getType(), mailbox,
                                    getSlot(owner, i, Int::i32(b, other))));
        return total;
      });
    });
  });
}

static LogicalResult expand(ReduceOp op) {
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (!launch)
    return op.emitOpError("expected to be in a gpu.launch");
  ImplicitLocOpBuilder b(op.getLoc(), op);
  ext::ScheduleAttr schedule = op.getSchedule();
  if (schedule.getParts() == 1) {
    finish(b, op, 0, int64_t{schedule.getRecords()} * schedule.getRowGroups(),
           [&](int64_t i) { return getFragment(b, op, i); });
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
