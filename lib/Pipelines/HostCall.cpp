//===- HostCall.cpp - A host's call to our runtime ------------------------===//

#include "HostCall.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Support/Buffers.h"
#include "quant-opt/Support/RowCount.h"

using namespace mlir;
using namespace quant_opt;

/// Defined in CAPI/Offloaded.cpp.
static constexpr StringLiteral kRuntimeEntry = "quantOptCallOffloaded";

/// The integer type as wide as `type`'s elements, if those are less than bytes.
/// A host may store them in any way, so each is passed in a byte.
static IntegerType getSubByteBits(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.getElementType().isSignlessIntOrFloat() ||
      tensor.getElementTypeBitWidth() >= 8)
    return nullptr;
  return IntegerType::get(type.getContext(), tensor.getElementTypeBitWidth());
}

void quant_opt::takeBytes(func::FuncOp function) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments()) {
    IntegerType bits = getSubByteBits(argument.getType());
    if (!bits)
      continue;
    auto type = cast<RankedTensorType>(argument.getType());
    argument.setType(type.clone(b.getI8Type()));
    auto codes = arith::TruncIOp::create(b, type.clone(bits), argument);
    argument.replaceAllUsesExcept(b.createOrFold<arith::BitcastOp>(type, codes),
                                  codes);
  }
  function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                     function.getResultTypes()));
}

static Value passAsBytes(ImplicitLocOpBuilder &b, Value tensor) {
  IntegerType bits = getSubByteBits(tensor.getType());
  if (!bits)
    return tensor;
  Value bytes = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), tensor), b.getI8Type());
  auto widen = [&](OpBuilder &inner, Location loc, ValueRange elements) {
    Value code = inner.createOrFold<arith::BitcastOp>(loc, bits, elements[0]);
    Value byte = arith::ExtUIOp::create(inner, loc, inner.getI8Type(), code);
    linalg::YieldOp::create(inner, loc, byte);
  };
  return linalg::MapOp::create(b, tensor, bytes, widen)->getResult(0);
}

static memref::GlobalOp embed(ImplicitLocOpBuilder &b, const Twine &name,
                              const runtime::Module &module) {
  std::vector<uint8_t> bytes = runtime::serialize(module);
  auto type = RankedTensorType::get(bytes.size(), b.getI8Type());
  return memref::GlobalOp::create(
      b, name.str(), b.getStringAttr("private"), getBufferType(type),
      DenseElementsAttr::get(type, ArrayRef(bytes)), /*constant=*/true,
      /*alignment=*/nullptr);
}

/// Makes a function that hands its buffers to the runtime, as a list of each
/// one's address and sizes. Addresses do not keep a buffer alive, as the
/// operands of a call do, so it must not be inlined.
static func::FuncOp createLauncher(ImplicitLocOpBuilder b, const Twine &name,
                                   TypeRange buffers, memref::GlobalOp module) {
  auto launcher =
      func::FuncOp::create(b, name.str(), b.getFunctionType(buffers, {}));
  launcher.setPrivate();
  launcher.setNoInline(true);
  b.setInsertionPointToStart(launcher.addEntryBlock());
  auto getAddress = [&](Value buffer) -> Value {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  };

  SmallVector<Value> fields;
  for (Value buffer : launcher.getArguments()) {
    fields.push_back(getAddress(buffer));
    llvm::append_range(
        fields,
        getValueOrCreateConstantIndexOp(
            b, b.getLoc(), memref::getMixedSizes(b, b.getLoc(), buffer)));
  }
  Value list = memref::AllocaOp::create(
      b, MemRefType::get(fields.size(), b.getIndexType()));
  for (auto [i, field] : llvm::enumerate(fields))
    memref::StoreOp::create(b, field, list,
                            ValueRange{arith::ConstantIndexOp::create(b, i)});
  Value bytes =
      memref::GetGlobalOp::create(b, module.getType(), module.getName());
  func::CallOp::create(b, kRuntimeEntry, TypeRange(),
                       ValueRange{getAddress(bytes),
                                  arith::ConstantIndexOp::create(
                                      b, module.getType().getNumElements()),
                                  getAddress(list)});
  func::ReturnOp::create(b);
  return launcher;
}

static void declareRuntimeEntry(ModuleOp module, SymbolTable &symbols) {
  if (symbols.lookup(kRuntimeEntry))
    return;
  Builder b(module);
  Type index = b.getIndexType();
  auto entry =
      func::FuncOp::create(module.getLoc(), kRuntimeEntry,
                           b.getFunctionType({index, index, index}, {}));
  entry.setPrivate();
  symbols.insert(entry);
}

void quant_opt::callRuntime(func::FuncOp function,
                            const runtime::Module &compiled,
                            SymbolTable &symbols) {
  declareRuntimeEntry(function->getParentOfType<ModuleOp>(), symbols);
  ImplicitLocOpBuilder top(function.getLoc(), function), b = top;
  function.eraseBody();
  b.setInsertionPointToStart(function.addEntryBlock());
  SmallVector<Value> buffers, results;
  for (Value argument : function.getArguments()) {
    Value tensor = passAsBytes(b, argument);
    buffers.push_back(bufferization::ToBufferOp::create(
        b, getBufferType(tensor.getType()), tensor, /*read_only=*/true));
  }
  Value rows = buildRowCount(b, buffers);
  if (!rows)
    rows = arith::ConstantIndexOp::create(b, 1);
  for (auto [type, planned] : llvm::zip_equal(
           function.getResultTypes(), compiled.functions.front().run.results)) {
    MemRefType bufferType = getBufferType(type);
    SmallVector<Value> sizes;
    for (auto [dim, size] : llvm::enumerate(planned.shape))
      if (bufferType.isDynamicDim(dim))
        sizes.push_back(size >= 0 ? arith::ConstantIndexOp::create(b, size)
                                  : b.createOrFold<arith::CeilDivUIOp>(
                                        rows, arith::ConstantIndexOp::create(
                                                  b, size / runtime::kRows)));
    buffers.push_back(memref::AllocOp::create(b, bufferType, sizes));
  }

  memref::GlobalOp module =
      embed(top, function.getName() + "_module", compiled);
  symbols.insert(module);
  func::FuncOp launcher = createLauncher(top, function.getName() + "_launch",
                                         ValueRange(buffers), module);
  symbols.insert(launcher);
  func::CallOp::create(b, launcher, buffers);
  for (auto [type, buffer] :
       llvm::zip(function.getResultTypes(),
                 llvm::drop_begin(buffers, function.getNumArguments())))
    results.push_back(bufferization::ToTensorOp::create(
        b, type, buffer, /*restrict=*/true, /*writable=*/true));
  func::ReturnOp::create(b, results);
}
