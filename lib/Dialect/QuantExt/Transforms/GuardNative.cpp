//===- GuardNative.cpp - A check for untried kernels ----------------------===//

#include "Native.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Support/Real.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_GUARDNATIVEPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

/// One full tile, and part of another.
static constexpr int64_t kRows = 130;

/// An operand like `model`, of values from -1 to 1 whose blocks differ in
/// scale.
static Value makeOperand(ImplicitLocOpBuilder &b, DequantizeOp model,
                         int64_t rows, int64_t seed) {
  auto type = RankedTensorType::get({rows, model.getType().getDimSize(1)},
                                    b.getBF16Type());
  Value values = tabulate(b, getEmpty(b, type), [&](auto &b, ArrayRef<Int> at) {
    auto hash = [&](Int first, Int second) {
      Int mixed = (first * 40503 + second * 9973 + seed) % 65521;
      return (mixed * mixed * 31 + mixed) % 65521;
    };
    Real value(
        b, arith::UIToFPOp::create(b, b.getF32Type(),
                                   Value((hash(at[0], at[1]) % 255).toI32())));
    Int block = hash(at[0] / model.getFormat().getBlock()[0],
                     at[1] / model.getFormat().getBlock()[1]);
    return ((value - 127.0) * decodePower(b, (block % 4).toI32() + 117))
        .to(type.getElementType());
  });
  auto withRows = [&](Value stored) {
    auto own = cast<RankedTensorType>(stored.getType());
    return rows == model.getType().getDimSize(0)
               ? own
               : own.clone({rows, own.getDimSize(1)});
  };
  FormatAttr format = model.getFormat().withoutGlobal();
  auto stored = QuantizeOp::create(
      b, withRows(model.getCodes()), withRows(model.getScales()), Type(),
      values, Value(), format, Ties::Even, false, FloatAttr());
  return DequantizeOp::create(b, type, stored.getCodes(), stored.getScales(),
                              nullptr, nullptr, nullptr, format);
}

/// 1 for each result on which `matmul`'s two kinds of kernel agree, and 0
/// elsewhere.
static Value compare(ImplicitLocOpBuilder &b, MatmulOp matmul) {
  auto weight = matmul.getWeight().getDefiningOp<DequantizeOp>();
  Value left =
      makeOperand(b, matmul.getInput().getDefiningOp<DequantizeOp>(), kRows, 1);
  Value right = makeOperand(b, weight, weight.getType().getDimSize(0), 2);
  auto type = RankedTensorType::get({kRows, matmul.getType().getDimSize(1)},
                                    b.getF32Type());
  auto multiply = [&](bool portable) -> Value {
    return MatmulOp::create(b, type, left, right, nullptr, getEmpty(b, type),
                            matmul.getTransposed(), portable, nullptr);
  };
  Value native = multiply(false), portable = multiply(true);
  // The products are exact, so the two differ only in the order of their sums.
  double tolerance =
      1e-4 *
      std::sqrt(static_cast<double>(matmul.getInput().getType().getDimSize(1)));
  return tabulate(b, getEmpty(b, type.clone(b.getI8Type())),
                  [&](auto &b, ArrayRef<Int> at) {
                    Real error = Real(b, getElement(b, native, at)) -
                                 getElement(b, portable, at);
                    return (error.abs() < tolerance).to(b.getI8Type());
                  });
}

static void guard(func::FuncOp function, const TargetInfo &target,
                  SymbolTable &symbols) {
  SmallVector<MatmulOp> natives;
  function.walk([&](MatmulOp matmul) {
    auto isAlike = [&](MatmulOp other) {
      return other.getWeight().getType() == matmul.getWeight().getType() &&
             other.getTransposed() == matmul.getTransposed() &&
             getNativeRecord(other, target) == getNativeRecord(matmul, target);
    };
    if (getNativeRecord(matmul, target) && llvm::none_of(natives, isAlike))
      natives.push_back(matmul);
  });
  if (natives.empty() || function->hasAttr(QuantExtDialect::kCheckAttr))
    return;

  ImplicitLocOpBuilder b(function.getLoc(), function);
  auto twin = cast<func::FuncOp>(b.clone(*function));
  twin.setName((function.getName() + "_portable").str());
  twin.walk([](MatmulOp matmul) { matmul.setPortable(true); });

  auto check = func::FuncOp::create(b, (function.getName() + "_check").str(),
                                    b.getFunctionType({}, {}));
  b.setInsertionPointToStart(check.addEntryBlock());
  auto results = llvm::map_to_vector(
      natives, [&](MatmulOp matmul) { return compare(b, matmul); });
  func::ReturnOp::create(b, results);
  check.setType(b.getFunctionType({}, ValueRange(results).getTypes()));

  function->setAttr(QuantExtDialect::kPortableAttr,
                    FlatSymbolRefAttr::get(symbols.insert(twin)));
  function->setAttr(QuantExtDialect::kCheckAttr,
                    FlatSymbolRefAttr::get(symbols.insert(check)));
}

namespace {

struct GuardNative : ext::impl::GuardNativePassBase<GuardNative> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<TargetInfo> target = lookupTarget(module, chip);
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function.isPublic() && !isPartOfAnother(function))
        guard(function, *target, symbols);
  }
};

} // namespace
