//===- Mailboxes.cpp - Sums through shared memory -------------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;

static MailboxCreateOp getCreator(Value mailbox) {
  return mailbox.getDefiningOp<MailboxCreateOp>();
}

static Value getBarrier(ImplicitLocOpBuilder &b, MailboxCreateOp mailbox) {
  return getShared(b, mailbox.getBarriersAttr().getInt());
}

static Value getSlot(ImplicitLocOpBuilder &b, Value data, Value slot) {
  return advance(b, data, Int(b, slot) * kMailboxSlotBytes);
}

/// Barrier 0 is the whole block's.
static void synchronizeUsers(ImplicitLocOpBuilder &b, MailboxCreateOp mailbox) {
  synchronizeWarps(b, 1, mailbox.getWarps());
}

/// Blocks announce their barrier here and hear of the others' when they open,
/// by which time nobody has to wait.
static Replacement lowerCreate(Emitter &b, MailboxCreateOp op,
                               MailboxCreateOp::Adaptor) {
  if (op.getCluster() > 1) {
    emitIf(b, getThread(b).equals(0), [&] {
      NVVM::MBarrierInitOp::create(b, getBarrier(b, op), Int::i32(b, 1),
                                   nullptr);
    });
    NVVM::FenceMbarrierInitOp::create(b);
    if (!op.getOverRings())
      NVVM::ClusterArriveRelaxedOp::create(b, nullptr);
  }
  return {getShared(b, op.getOffsetAttr().getInt())};
}

static Replacement lowerOpen(Emitter &b, MailboxOpenOp op,
                             MailboxOpenOp::Adaptor) {
  MailboxCreateOp mailbox = getCreator(op.getMailbox());
  if (mailbox.getCluster() == 1) {
    if (mailbox.getOverRings())
      synchronizeUsers(b, mailbox);
    return {};
  }
  // The producers count as arrived once they have exited.
  if (mailbox.getOverRings())
    NVVM::ClusterArriveRelaxedOp::create(b, nullptr);
  NVVM::ClusterWaitOp::create(b, nullptr);
  return {};
}

static Replacement lowerSend(Emitter &b, MailboxSendOp op,
                             MailboxSendOp::Adaptor operands) {
  MailboxCreateOp mailbox = getCreator(op.getMailbox());
  Value slot = getSlot(b, operands.getMailbox(), op.getSlot());
  if (mailbox.getCluster() == 1) {
    LLVM::StoreOp::create(b, op.getSums(), slot, kMailboxSlotBytes);
    return {};
  }
  SmallVector<Value> arguments = {
      getRemote(b, slot, op.getRank()),
      getRemote(b, getBarrier(b, mailbox), op.getRank())};
  for (int64_t i = 0; i < 4; ++i)
    arguments.push_back(vector::ExtractOp::create(b, op.getSums(), i));
  emitAssembly(
      b, {},
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[$0], {$2, $3, $4, $5}, [$1];",
      "r,r,f,f,f,f,~{memory}", arguments, /*hasSideEffects=*/true);
  return {};
}

static Replacement lowerWait(Emitter &b, MailboxWaitOp op,
                             MailboxWaitOp::Adaptor) {
  MailboxCreateOp mailbox = getCreator(op.getMailbox());
  if (mailbox.getCluster() == 1) {
    synchronizeUsers(b, mailbox);
    return {};
  }
  // Bytes that came early are counted: the phase cannot end before this
  // arrival.
  Value barrier = getBarrier(b, mailbox);
  emitIf(b, getThread(b).equals(0), [&] {
    expectBytes(b, barrier, Int(b, op.getCount()) * kMailboxSlotBytes);
  });
  awaitPhase(b, barrier, Int::i32(b, 0));
  return {};
}

static Replacement lowerRead(Emitter &b, MailboxReadOp op,
                             MailboxReadOp::Adaptor operands) {
  return {LLVM::LoadOp::create(b, op.getType(),
                               getSlot(b, operands.getMailbox(), op.getSlot()),
                               kMailboxSlotBytes)};
}

void kernel::populateMailboxPatterns(const Converter &converter,
                                     RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerCreate, lowerOpen, lowerSend,
               lowerWait, lowerRead);
}
