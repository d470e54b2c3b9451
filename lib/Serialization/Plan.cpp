//===- Plan.cpp - Host functions as plans ---------------------------------===//

#include "quant-opt/Serialization/Plan.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Runtime/TraceRecord.h"
#include "quant-opt/Serialization/Types.h"
#include "quant-opt/Support/RowCount.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quant_opt;
using ext::QuantExtDialect;
using runtime::Buffer;
using runtime::Expr;
using Operator = Expr::Op;

static Expr constant(int64_t value) { return {{{Operator::Constant, value}}}; }
static Expr rowCount() { return {{{Operator::Rows}}}; }

static Expr combine(Expr left, Operator op, const Expr &right) {
  llvm::append_range(left.terms, right.terms);
  left.terms.push_back({op});
  return left;
}

/// `size` is from a shape of the runtime.
static Expr getSize(int64_t size) {
  if (size >= 0)
    return constant(size);
  return size == runtime::kRows
             ? rowCount()
             : combine(rowCount(), Operator::CeilDiv, constant(-size));
}

static Expr countElements(ArrayRef<int64_t> shape) {
  Expr count = constant(1);
  for (int64_t size : shape)
    count = combine(count, Operator::Mul, getSize(size));
  return count;
}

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
  LogicalResult add(memref::AllocOp op, int64_t, int64_t);
  LogicalResult add(memref::GetGlobalOp op, int64_t, int64_t);
  LogicalResult addParameters(Value value, runtime::Launch &launch);

  const llvm::StringMap<uint32_t> &kernels;
  DenseMap<Value, Buffer> buffers;
  DenseMap<Value, std::vector<int64_t>> shapes;
  runtime::Plan plan;
};
} // namespace

static FailureOr<Expr> translate(Value value) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return constant(*known);
  Operation *op = value.getDefiningOp();
  using Result = std::optional<Operator>;
  Result kind = !op ? Result()
                    : TypeSwitch<Operation *, Result>(op)
                          .Case([](arith::AddIOp) { return Operator::Add; })
                          .Case([](arith::SubIOp) { return Operator::Sub; })
                          .Case([](arith::MulIOp) { return Operator::Mul; })
                          .Case<arith::CeilDivUIOp, arith::DivUIOp>(
                              [](auto) { return Operator::CeilDiv; })
                          .Case<arith::MinSIOp, arith::MinUIOp>(
                              [](auto) { return Operator::Min; })
                          .Case<arith::MaxSIOp, arith::MaxUIOp>(
                              [](auto) { return Operator::Max; })
                          .Default(Result());
  if (!kind) {
    if (std::optional<int64_t> divisor = getRowDivisor(value))
      return getSize(*divisor * runtime::kRows);
    return emitError(value.getLoc(),
                     "expected a size that follows from the row count");
  }
  FailureOr<Expr> left = translate(op->getOperand(0));
  FailureOr<Expr> right = translate(op->getOperand(1));
  if (failed(left) || failed(right))
    return failure();
  if (!isa<arith::DivUIOp>(op))
    return combine(*left, *kind, *right);
  // floor(a / b) = ceil((a + 1) / b) - 1
  Expr next = combine(*left, Operator::Add, constant(1));
  return combine(combine(next, *kind, *right), Operator::Sub, constant(1));
}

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
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      op, op.getNameAttr());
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
                  combine(countElements(shape), Operator::CeilDiv,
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

  bool awaits = SymbolTable::lookupNearestSymbolFrom(op, op.getKernel())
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
  if (low <= high)
    plan.launches.push_back(std::move(launch));
  return success();
}

LogicalResult PlanBuilder::add(Block &block, int64_t low, int64_t high) {
  for (Operation &op : block.without_terminator()) {
    LogicalResult added =
        TypeSwitch<Operation *, LogicalResult>(&op)
            .Case<gpu::LaunchFuncOp, memref::AllocOp, memref::GetGlobalOp,
                  scf::IfOp>([&](auto op) { return add(op, low, high); })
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
  return std::move(plan);
}

/// Finds where the inputs of `plan` stood in the source, and records their
/// types there.
static std::vector<uint32_t>
placeArguments(func::FuncOp function, const runtime::Plan &plan,
               std::vector<runtime::TensorType> &arguments) {
  std::vector<uint32_t> positions;
  for (auto [i, type] : llvm::enumerate(plan.inputs)) {
    if (function.getArgAttr(i, QuantExtDialect::kPreparedAttr))
      continue;
    auto moved = function.getArgAttrOfType<IntegerAttr>(
        i, QuantExtDialect::kPositionAttr);
    auto position = static_cast<uint16_t>(moved ? moved.getInt() : i);
    arguments.resize(std::max<size_t>(arguments.size(), position + 1));
    arguments[position] = type;
    positions.push_back(position);
  }
  return positions;
}

FailureOr<runtime::Function>
quant_opt::translateFunction(func::FuncOp function,
                             const llvm::StringMap<uint32_t> &kernels) {
  FailureOr<runtime::Plan> run = PlanBuilder(kernels).build(function);
  if (failed(run))
    return failure();
  runtime::Function result;
  result.name = function.getName();
  result.callArguments = placeArguments(function, *run, result.arguments);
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
  if (failed(prepare))
    return failure();
  result.weightArguments =
      placeArguments(initializer, *prepare, result.arguments);
  result.prepare = std::move(*prepare);
  return result;
}
