//===- Plan.cpp - Host functions as plans ---------------------------------===//

#include "quant-opt/Serialization/Plan.h"

#include "Sizes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Runtime/TraceRecord.h"
#include "quant-opt/Serialization/Types.h"
#include "quant-opt/Support/Buffers.h"
#include "quant-opt/Support/RowCount.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::sizes;
using ext::QuantExtDialect;
using runtime::Buffer;
using runtime::Expr;

/// Looks through views that keep all of a buffer in its order.
static Value stripReshapes(Value value) {
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

namespace {
class PlanBuilder {
public:
  explicit PlanBuilder(const llvm::StringMap<uint32_t> &kernels)
      : kernels(kernels) {}

  FailureOr<runtime::Plan> build(func::FuncOp function);

private:
  LogicalResult addBuffer(Value value, FailureOr<runtime::TensorType> type,
                          Buffer::Kind kind,
                          std::vector<runtime::TensorType> &list);
  /// Each of these runs for row counts from `low` to `high`.
  LogicalResult add(Block &block, int64_t low, int64_t high);
  LogicalResult add(scf::IfOp op, int64_t low, int64_t high);
  LogicalResult add(gpu::LaunchFuncOp op, int64_t low, int64_t high);
  LogicalResult add(func::CallOp op, int64_t low, int64_t high);
  LogicalResult add(memref::AllocOp op, int64_t, int64_t);
  LogicalResult add(memref::GetGlobalOp op, int64_t, int64_t);
  LogicalResult addParameters(Value value, runtime::Launch &launch);

  const llvm::StringMap<uint32_t> &kernels;
  DenseMap<Value, Buffer> buffers;
  DenseMap<Value, std::vector<int64_t>> shapes;
  SymbolTableCollection symbols;
  /// The launches of each function that has been called, for a range of rows.
  DenseMap<std::tuple<Operation *, int64_t, int64_t>, runtime::Step> called;
  bool isInCall = false;
  runtime::Plan plan;
};
} // namespace

LogicalResult PlanBuilder::addBuffer(Value value,
                                     FailureOr<runtime::TensorType> type,
                                     Buffer::Kind kind,
                                     std::vector<runtime::TensorType> &list) {
  if (failed(type))
    return failure();
  buffers[value] = {kind, static_cast<uint32_t>(list.size())};
  shapes[value] = type->shape;
  list.push_back(*type);
  return success();
}

LogicalResult PlanBuilder::add(memref::AllocOp op, int64_t, int64_t) {
  if (op->hasAttr(runtime::kTraceAttr)) {
    buffers[op] = {Buffer::Kind::Trace, 0};
    shapes[op] = op.getType().getShape().vec();
    return success();
  }
  std::optional<int64_t> divisor = getRowDivisorOfBuffer(op);
  if (!divisor)
    return op.emitError("expected each dynamic size to be the row count");
  // A bit takes a byte.
  MemRefType type = op.getType();
  if (type.getElementType().isInteger(1))
    type = MemRefType::Builder(type).setElementType(Builder(op).getI8Type());
  return addBuffer(op, translateType(type, op.getLoc(), *divisor),
                   Buffer::Kind::Temporary, plan.temporaries);
}

LogicalResult PlanBuilder::add(memref::GetGlobalOp op, int64_t, int64_t) {
  auto global =
      symbols.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr());
  auto values = dyn_cast_if_present<DenseIntOrFPElementsAttr>(
      global.getConstantInitValue());
  if (!values || failed(translateType(op.getType(), op.getLoc())))
    return op.emitError("expected a dense constant of whole bytes");
  buffers[op] = {Buffer::Kind::Constant,
                 static_cast<uint32_t>(plan.constants.size())};
  shapes[op] = op.getType().getShape().vec();
  std::vector<uint8_t> &bytes = plan.constants.emplace_back();
  for (int64_t i = values.isSplat() ? values.size() : 1; i > 0; --i)
    llvm::append_range(bytes, values.getRawData());
  return success();
}

LogicalResult PlanBuilder::add(scf::IfOp op, int64_t low, int64_t high) {
  auto test = op.getCondition().getDefiningOp<arith::CmpIOp>();
  std::optional<int64_t> limit;
  if (test && test.getPredicate() == arith::CmpIPredicate::ult &&
      getRowDivisor(test.getLhs()) == 1)
    limit = getConstantIntValue(test.getRhs());
  if (!limit || op.getNumResults() != 0)
    return op.emitError("expected a branch on the row count, with no results");
  if (failed(add(*op.thenBlock(), low, std::min(high, *limit - 1))))
    return failure();
  return op.elseBlock() ? add(*op.elseBlock(), std::max(low, *limit), high)
                        : success();
}

LogicalResult PlanBuilder::addParameters(Value value, runtime::Launch &launch) {
  auto map = value.getDefiningOp<kernel::TensorMapOp>();
  Value base = map ? stripReshapes(map.getSource()) : value;
  auto buffer = buffers.find(base);
  if (buffer == buffers.end())
    return emitError(value.getLoc(), "expected a kernel to take whole buffers");
  ArrayRef<int64_t> shape = shapes[base];

  if (map) {
    // The matrix as (element of a panel, row, panel).
    kernel::TileType tile = map.getTile();
    int64_t depth = map.getSource().getType().getDimSize(1);
    int64_t width = tile.getPanelWidth();
    auto narrow = [](int64_t size) { return static_cast<uint32_t>(size); };
    launch.parameters.emplace_back(runtime::TensorMap{
        .buffer = buffer->second,
        .element = tile.getElementBytes() == 1 ? runtime::ElementType::I8
                                               : runtime::ElementType::I16,
        .sizes = {constant(width),
                  combine(countElements(shape), Expr::Op::CeilDiv,
                          constant(depth)),
                  constant(depth / width)},
        .strides = {depth * tile.getElementBytes(),
                    kernel::TileType::kLineBytes},
        .box = {narrow(width), narrow(tile.getShape()[0]),
                narrow(tile.getShape()[1] / width)},
        .swizzle128 = tile.getSwizzled()});
    return success();
  }

  // Upstream's descriptor: two pointers, an offset, the sizes and the strides.
  launch.parameters.insert(launch.parameters.end(),
                           {buffer->second, buffer->second, constant(0)});
  for (int64_t size : shape)
    launch.parameters.emplace_back(getSize(size));
  for (size_t dim = 0; dim < shape.size(); ++dim)
    launch.parameters.emplace_back(countElements(shape.drop_front(dim + 1)));
  return success();
}

LogicalResult PlanBuilder::add(gpu::LaunchFuncOp op, int64_t low,
                               int64_t high) {
  auto getCount = [](Value value, int64_t absent) {
    return value ? getConstantIntValue(value).value_or(-1) : absent;
  };
  int64_t threads = getCount(op.getBlockSizeX(), -1);
  int64_t cluster = getCount(op.getClusterSizeX(), 1);
  int64_t sharedBytes = getCount(op.getDynamicSharedMemorySize(), 0);
  auto kernel = kernels.find(op.getKernelModuleName());
  if (threads < 0 || cluster < 0 || sharedBytes < 0 ||
      kernel == kernels.end() ||
      llvm::any_of(
          ValueRange{op.getGridSizeY(), op.getGridSizeZ(), op.getBlockSizeY(),
                     op.getBlockSizeZ()},
          [](Value size) { return !isOneInteger(size); }))
    return op.emitError("expected a one-dimensional launch of constant blocks");
  FailureOr<Expr> blocks = translate(op.getGridSizeX());
  if (failed(blocks))
    return failure();

  bool awaits = symbols.lookupNearestSymbolFrom(op, op.getKernel())
                    ->walk([](NVVM::GriddepcontrolOp control) {
                      return control.getKind() == NVVM::GridDepActionKind::wait
                                 ? WalkResult::interrupt()
                                 : WalkResult::advance();
                    })
                    .wasInterrupted();
  runtime::Launch launch = {.kernel = kernel->second,
                            .minRows = low,
                            .maxRows = high,
                            .blocks = *blocks,
                            .threads = static_cast<uint32_t>(threads),
                            .cluster = static_cast<uint32_t>(cluster),
                            .sharedBytes = static_cast<uint32_t>(sharedBytes),
                            .overlaps = awaits,
                            .parameters = {}};
  for (Value operand : op.getKernelOperands())
    if (failed(addParameters(operand, launch)))
      return failure();
  if (low > high)
    return success();
  if (!isInCall)
    plan.steps.push_back({static_cast<uint32_t>(plan.launches.size()), 1, {}});
  plan.launches.push_back(std::move(launch));
  return success();
}

/// All calls of a function share its launches and its temporaries.
LogicalResult PlanBuilder::add(func::CallOp op, int64_t low, int64_t high) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  if (isInCall || !callee.getBody().hasOneBlock() || op.getNumResults() != 0)
    return op.emitOpError("cannot run between the GPU's kernels");
  std::vector<Buffer> operands;
  for (auto [operand, argument] :
       llvm::zip(op.getOperands(), callee.getArguments())) {
    auto buffer = buffers.find(operand);
    std::vector<int64_t> shape = shapes.lookup(operand);
    if (buffer == buffers.end() ||
        llvm::any_of(shape, [](int64_t size) { return size < runtime::kRows; }))
      return op.emitError("expected a call to take whole buffers, whose "
                          "dynamic sizes are the row count");
    operands.push_back(buffer->second);
    buffers[argument] = {Buffer::Kind::Operand, argument.getArgNumber()};
    shapes[argument] = std::move(shape);
  }
  auto [known, isNew] = called.try_emplace({callee, low, high});
  runtime::Step &step = known->second;
  if (isNew) {
    llvm::SaveAndRestore calling(isInCall, true);
    step.first = plan.launches.size();
    if (failed(add(callee.front(), low, high)))
      return failure();
    step.count = plan.launches.size() - step.first;
  }
  plan.steps.push_back({step.first, step.count, std::move(operands)});
  return success();
}

LogicalResult PlanBuilder::add(Block &block, int64_t low, int64_t high) {
  for (Operation &op : block.without_terminator()) {
    LogicalResult added =
        TypeSwitch<Operation *, LogicalResult>(&op)
            .Case<func::CallOp, gpu::LaunchFuncOp, memref::AllocOp,
                  memref::GetGlobalOp, scf::IfOp>(
                [&](auto op) { return add(op, low, high); })
            .Default([](Operation *op) -> LogicalResult {
              // What has no effect is translated where it is used.
              if (isMemoryEffectFree(op))
                return success();
              return op->emitOpError("cannot run between the GPU's kernels");
            });
    if (failed(added))
      return failure();
  }
  return success();
}

FailureOr<runtime::Plan> PlanBuilder::build(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() || function.getNumResults() != 0)
    return function.emitError("expected one block that works on buffers");
  for (BlockArgument argument : function.getArguments()) {
    bool writes = isResult(argument);
    if (failed(addBuffer(argument, translateArgument(argument),
                         writes ? Buffer::Kind::Result : Buffer::Kind::Input,
                         writes ? plan.results : plan.inputs)))
      return failure();
  }
  if (failed(add(function.front(), 0, std::numeric_limits<int64_t>::max())))
    return failure();
  if (called.empty())
    plan.steps.clear();
  return std::move(plan);
}

/// Finds where the inputs of `plan` stood in the source, and records their
/// types there.
static LogicalResult
placeArguments(func::FuncOp function, const runtime::Plan &plan,
               std::vector<uint32_t> &positions,
               std::vector<runtime::TensorType> &arguments) {
  constexpr uint64_t kMaxArguments = 1 << 16;
  for (auto [i, type] : llvm::enumerate(plan.inputs)) {
    if (function.getArgAttr(i, QuantExtDialect::kPreparedAttr))
      continue;
    auto moved = function.getArgAttrOfType<IntegerAttr>(
        i, QuantExtDialect::kPositionAttr);
    uint64_t position = moved ? moved.getValue().getLimitedValue() : i;
    if (position >= kMaxArguments)
      return function.emitError("expected an argument's position below ")
             << kMaxArguments << ", got " << position;
    arguments.resize(std::max<size_t>(arguments.size(), position + 1));
    arguments[position] = type;
    positions.push_back(position);
  }
  return success();
}

FailureOr<runtime::Function>
quant_opt::translateFunction(func::FuncOp function,
                             const llvm::StringMap<uint32_t> &kernels) {
  FailureOr<runtime::Plan> run = PlanBuilder(kernels).build(function);
  if (failed(run))
    return failure();
  runtime::Function result;
  result.name = function.getName();
  if (failed(placeArguments(function, *run, result.callArguments,
                            result.arguments)))
    return failure();
  result.run = std::move(*run);

  auto find = [&](StringRef role) {
    auto name = function->getAttrOfType<FlatSymbolRefAttr>(role);
    return name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(function,
                                                                     name)
                : nullptr;
  };
  for (StringRef role :
       {QuantExtDialect::kCheckAttr, QuantExtDialect::kPortableAttr}) {
    func::FuncOp part = find(role);
    if (!part && !function->hasAttr(QuantExtDialect::kCheckAttr))
      break;
    if (!part || part->hasAttr(QuantExtDialect::kCheckAttr))
      return function.emitError("expected ")
             << role << " to name an unguarded function";
    FailureOr<runtime::Function> plans = translateFunction(part, kernels);
    if (failed(plans))
      return failure();
    result.guard.push_back(std::move(*plans));
  }

  if (!function->hasAttr(QuantExtDialect::kInitializerAttr))
    return result;
  func::FuncOp initializer = find(QuantExtDialect::kInitializerAttr);
  if (!initializer)
    return function.emitError("expected to find the initializer ")
           << function->getAttr(QuantExtDialect::kInitializerAttr);
  FailureOr<runtime::Plan> prepare = PlanBuilder(kernels).build(initializer);
  if (failed(prepare) ||
      failed(placeArguments(initializer, *prepare, result.weightArguments,
                            result.arguments)))
    return failure();
  result.prepare = std::move(*prepare);
  return result;
}
