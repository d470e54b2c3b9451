//===- Trace.cpp - Blocks that record their phases ------------------------===//

#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "quant-opt/Dialect/QuantGPU/IR/Position.h"
#include "quant-opt/Runtime/TraceRecord.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Setup.h"

namespace quant_opt::kernel {
#define GEN_PASS_DEF_TRACEPASS
#include "quant-opt/Dialect/QuantGPU/Transforms/Passes.h.inc"
} // namespace quant_opt::kernel

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::kernel;
using runtime::TraceField;

namespace {
/// Reading the clock is apart from storing its value, so that a store can wait
/// until no fence or copy would queue behind it.
class Recorder : public ImplicitLocOpBuilder {
public:
  Recorder(gpu::LaunchOp launch, Value records)
      : ImplicitLocOpBuilder(launch.getLoc(), launch.getContext()),
        records(records) {}

  Value now() { return NVVM::GlobalTimerOp::create(*this, getI64Type()); }

  /// From the block's first thread.
  void storeOnce(TraceField field, Value value) {
    store(getThread(*this), field, value);
  }

  /// From each warp's first lane. The value that arrives last stays.
  void storeLatest(TraceField field, Value value) {
    store(getLane(*this), field, value);
  }

  void moveToEnd(Block *block) {
    if (block->mightHaveTerminator())
      setInsertionPoint(block->getTerminator());
    else
      setInsertionPointToEnd(block);
  }

private:
  void store(Int writer, TraceField field, Value value) {
    emitIf(*this, writer.equals(0), [&] {
      // Unlike `gpu.block_id`, this is not renumbered when launches merge.
      Int block(*this, NVVM::BlockIdXOp::create(*this, getI32Type()));
      memref::StoreOp::create(
          *this, value, records,
          ValueRange{block.toIndex(),
                     Int::index(*this, static_cast<int64_t>(field))})
          .setAlignment(sizeof(uint64_t));
    });
  }

  Value records;
};
} // namespace

template <typename Op>
static SmallVector<Op> findAll(Region &region) {
  SmallVector<Op> ops;
  region.walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// The loops that get tiles and multiply them.
static SetVector<scf::ForOp> findStepLoops(Region &consumers) {
  SetVector<scf::ForOp> loops;
  for (RingGetOp get : findAll<RingGetOp>(consumers))
    if (auto loop = get->getParentOfType<scf::ForOp>())
      loop.walk([&](Operation *op) {
        if (op->getName().getStringRef().ends_with("mma") &&
            op->getParentOfType<scf::ForOp>() == loop)
          loops.insert(loop);
      });
  return loops;
}

/// What `value` is in the first iteration of `loop`; null if that takes more
/// than arithmetic.
static Value emitFirstValue(OpBuilder &b, Value value, scf::ForOp loop) {
  if (loop.isDefinedOutsideOfLoop(value))
    return value;
  if (value == loop.getInductionVar())
    return loop.getLowerBound();
  if (auto carried = dyn_cast<BlockArgument>(value)) {
    OpOperand *initial = loop.getTiedLoopInit(carried);
    return initial ? initial->get() : nullptr;
  }
  Operation *op = value.getDefiningOp();
  if (!isPure(op) || op->getNumRegions() != 0)
    return nullptr;
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value first = emitFirstValue(b, operand, loop);
    if (!first)
      return nullptr;
    mapping.map(operand, first);
  }
  b.clone(*op, mapping);
  return mapping.lookup(value);
}

/// To get a tile only waits, so it may happen twice.
static void recordFirstData(Recorder &b, scf::ForOp loop) {
  b.setInsertionPoint(loop);
  Int isFirst(b, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                               loop.getLowerBound(),
                                               loop.getUpperBound()));
  SmallVector<std::pair<Value, Value>> tiles;
  for (auto get : loop.getBody()->getOps<RingGetOp>())
    if (Value step = emitFirstValue(b, get.getStep(), loop)) {
      isFirst = isFirst & Value(Int(b, step).equals(0));
      tiles.emplace_back(get.getRing(), step);
    }
  if (tiles.empty())
    return;
  emitIf(b, isFirst, [&] {
    for (auto [ring, step] : tiles)
      RingGetOp::create(b, ring, step);
    b.storeOnce(TraceField::FirstData, b.now());
  });
}

static void recordLastStep(Recorder &b, scf::ForOp loop) {
  auto waits = llvm::make_filter_range(
      llvm::make_range(loop->getIterator(), loop->getBlock()->end()),
      llvm::IsaPred<MmaWaitOp>);
  b.setInsertionPointAfter(waits.empty() ? loop : &*waits.begin());
  Value time = b.now();
  b.moveToEnd(loop->getBlock());
  b.storeLatest(TraceField::LastStep, time);
}

static void recordCopies(Recorder &b, SpecializeOp roles) {
  SmallVector<RingPutOp> puts;
  for (Region &producer : roles.getProducers())
    llvm::append_range(puts, findAll<RingPutOp>(producer));
  if (puts.empty())
    return;
  auto *weights = llvm::find_if(puts, std::mem_fn(&RingPutOp::getInvariant));
  Operation *copies = weights == puts.end() ? puts.front() : *weights;
  while (copies->getParentOp() != roles)
    copies = copies->getParentOp();
  b.setInsertionPoint(copies);
  Value first = b.now();
  b.moveToEnd(copies->getBlock());
  b.storeLatest(TraceField::LastCopy, b.now());
  b.storeLatest(TraceField::FirstCopy, first);
}

/// Consumers may wait only before their epilogue, so a producer's wait tells
/// more.
static void recordWait(Recorder &b, gpu::LaunchOp launch) {
  AwaitPredecessorOp chosen;
  for (AwaitPredecessorOp wait :
       findAll<AwaitPredecessorOp>(launch.getBody())) {
    auto roles = wait->getParentOfType<SpecializeOp>();
    if (roles && !roles.getConsumers().findAncestorOpInRegion(*wait)) {
      b.setInsertionPointAfter(wait);
      return b.storeLatest(TraceField::Waited, b.now());
    }
    chosen = chosen ? chosen : wait;
  }
  if (!chosen)
    return;
  b.setInsertionPointAfter(chosen);
  b.storeOnce(TraceField::Waited, b.now());
}

static void trace(gpu::LaunchOp launch, Value records) {
  Recorder b(launch, records);
  Block *work = &launch.getBody().front();
  b.setInsertionPointToStart(work);
  Value start = b.now();
  if (isa<StartSuccessorOp>(*b.getInsertionPoint()))
    b.setInsertionPointAfter(&*b.getInsertionPoint());
  SmallVector<SpecializeOp> roles = findAll<SpecializeOp>(launch.getBody());
  if (!roles.empty()) {
    work = &roles.front().getConsumers().front();
    b.setInsertionPointToStart(work);
  }
  b.storeOnce(TraceField::Start, start);
  b.storeOnce(
      TraceField::Multiprocessor,
      Int(b, NVVM::SmIdOp::create(b, b.getI32Type())).to(b.getI64Type()));

  recordWait(b, launch);
  if (!roles.empty())
    recordCopies(b, roles.front());
  if (SetVector<scf::ForOp> loops = findStepLoops(*work->getParent());
      !loops.empty()) {
    recordFirstData(b, loops.front());
    recordLastStep(b, loops.back());
  }
  b.moveToEnd(work);
  b.storeLatest(TraceField::End, b.now());
}

namespace {
struct TraceBlocks : kernel::impl::TracePassBase<TraceBlocks> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    SmallVector<gpu::LaunchOp> launches =
        findAll<gpu::LaunchOp>(function.getBody());
    if (launches.empty() || isSetup(function))
      return;
    auto b = OpBuilder::atBlockBegin(&function.front());
    constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();
    auto records = memref::AllocOp::create(
        b, function.getLoc(),
        MemRefType::get({kMaxBlocks, runtime::kTraceFields}, b.getI64Type()));
    records->setAttr(runtime::kTraceAttr, b.getUnitAttr());
    for (gpu::LaunchOp launch : launches)
      trace(launch, records);
  }
};
} // namespace
