//===- NarrowInputs.cpp - Matmuls on 8-bit tensor cores -------------------===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h"
#include "quant-opt/Support/Emit.h"
#include "quant-opt/Support/Generics.h"
#include "quant-opt/Target/RecordLayout.h"
#include "quant-opt/Target/Schedules.h"

namespace quant_opt::ext {
#define GEN_PASS_DEF_NARROWINPUTSPASS
#include "quant-opt/Dialect/QuantExt/Transforms/Passes.h.inc"
} // namespace quant_opt::ext

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

static Type getCodeType(FormatAttr format) {
  Type code = format.getCode();
  return code.isInteger() ? IntegerType::get(format.getContext(), 8) : code;
}

/// Why the 8-bit tensor cores cannot multiply `input`, or nothing.
static StringRef findObstacle(FusedMatmulOp matmul, DequantizeOp input) {
  FormatAttr format = input.getFormat();
  if (input.getZeros() ||
      (format.getCode().isInteger() && format.getZeroOffset() != 128))
    return "its input has zero points";
  if (input.getCodes().getType().getElementTypeBitWidth() != 8)
    return "its input's codes are packed into words";
  if (input.getGroups() || format.getBlock()[0] != 1 ||
      format.getScale().getWidth() < 16 ||
      (format.getBlock()[1] != RecordAttr::kDepth &&
       format.getBlock()[1] < matmul.getDepth()))
    return "its input lacks a plain float scale for each row, or each 128 of "
           "one";
  if (!matmul.getRecord().canNarrowTo(getCodeType(format)))
    return "its weights are not exact in the input's type, or their groups are "
           "not of 128";
  return {};
}

/// Applies the input's global scale to the sums of `matmul`.
static void scaleSums(FusedMatmulOp matmul, Value factor, bool divides) {
  ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
  if (cast<ShapedType>(factor.getType()).getRank() > 0)
    factor = tensor::CollapseShapeOp::create(b, factor,
                                             ArrayRef<ReassociationIndices>());
  auto maps =
      llvm::to_vector(matmul.getMaps().getAsValueRange<AffineMapAttr>());
  maps.push_back(AffineMap::get(2, 0, b.getContext()));
  matmul.setMapsAttr(b.getAffineMapArrayAttr(maps));
  matmul.getExtrasMutable().append(factor);
  Block *body = matmul.getBody();
  b.setInsertionPointToStart(body);
  Value element = body->addArgument(b.getF32Type(), b.getLoc());
  for (Value sum : body->getArguments().take_front(matmul.getSums())) {
    Operation *scaled =
        divides ? arith::DivFOp::create(b, sum, element).getOperation()
                : arith::MulFOp::create(b, sum, element).getOperation();
    sum.replaceAllUsesExcept(scaled->getResult(0), scaled);
  }
}

/// The codes in the order and with the signs that the tensor cores want, up to
/// whole records.
static Value orderCodes(ImplicitLocOpBuilder &b, DequantizeOp input) {
  constexpr int64_t kRun = RecordAttr::kMinGroup;
  Value codes = input.getCodes();
  int64_t depth = input.getType().getDimSize(1);
  int64_t padded = countBlocks(depth, RecordAttr::kDepth) * RecordAttr::kDepth;
  Type type = getCodeType(input.getFormat());
  Value ordered = tabulate(
      b,
      getEmpty(
          b,
          RankedTensorType::get({input.getType().getDimSize(0), padded}, type),
          codes),
      [&](ImplicitLocOpBuilder &b, ArrayRef<Int> at) {
        Int k = getNarrowSource(at[1]);
        if (padded != depth)
          k = k % depth;
        Int bits(b, b.createOrFold<arith::BitcastOp>(
                        b.getI8Type(), getElement(b, codes, {at[0], k})));
        if (type.isInteger())
          bits = bits ^ -128;
        if (padded != depth)
          bits = (at[1] < depth).select(bits, bits & 0);
        return b.createOrFold<arith::BitcastOp>(type, bits);
      });
  return withThreadTile(
      withSegments(ordered, padded == depth ? depth / kRun : 1), {1, kRun});
}

static void narrow(FusedMatmulOp matmul) {
  auto input = matmul.getInput().getDefiningOp<DequantizeOp>();
  ImplicitLocOpBuilder b(input.getLoc(), input);
  matmul.getInputMutable().assign(orderCodes(b, input));
  TypedValue<RankedTensorType> scales = input.getScales();

  matmul.getInputScalesMutable().assign(
      scales.getType().getElementType().isF32()
          ? scales
          : withSegments(
                tabulate(
                    b,
                    getEmpty(b, scales.getType().clone(b.getF32Type()), scales),
                    [&](auto &b, ArrayRef<Int> at) {
                      return convertFloat(b, getElement(b, scales, at),
                                          b.getF32Type());
                    }),
                scales.getType().getDimSize(1)));
  if (input.getGlobal())
    scaleSums(matmul, input.getGlobal(),
              input.getFormat().getGlobal() == Global::Divide);
  if (input->use_empty())
    input.erase();
}

/// Narrows the matmuls of `function` that can be, and returns whether any of
/// those has a dynamic row count and no schedule. With `fewRows`, it leaves all
/// that have none.
static bool narrowAll(func::FuncOp function, bool fewRows) {
  SmallVector<FusedMatmulOp> chosen;
  function.walk([&](FusedMatmulOp matmul) {
    auto input = matmul.getInput().getDefiningOp<DequantizeOp>();
    ScheduleAttr schedule = matmul.getScheduleAttr();
    int64_t rows = matmul.getInit().getType().getDimSize(0);
    if (!input || input.getFormat().getBits() != 8 || matmul.getDiagonal() ||
        (schedule ? !schedule.isNarrow()
                  : fewRows || (rows >= 0 && rows <= kMaxStreamRows)))
      return;
    if (StringRef obstacle = findObstacle(matmul, input); obstacle.empty())
      chosen.push_back(matmul);
    else if (!fewRows)
      emitRemark(matmul.getLoc(), "this matmul takes the 16-bit tensor cores: ")
          << obstacle;
  });
  llvm::for_each(chosen, narrow);
  return llvm::any_of(chosen, [](FusedMatmulOp matmul) {
    return !matmul.getSchedule() && matmul.getInit().getType().isDynamicDim(0);
  });
}

namespace {
struct NarrowInputs : ext::impl::NarrowInputsPassBase<NarrowInputs> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<TargetInfo> target = lookupTarget(module, chip);
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(module);
    Builder b(module);
    for (func::FuncOp function :
         llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (!target->hasWarpgroupMma ||
          function->hasAttr(QuantExtDialect::kRowsAttr) ||
          !function.walk([](DequantizeOp) { return WalkResult::interrupt(); })
               .wasInterrupted())
        continue;
      OwningOpRef<func::FuncOp> twin = function.clone();
      if (!narrowAll(function, /*fewRows=*/false))
        continue;
      narrowAll(*twin, /*fewRows=*/true);
      twin->setName((function.getName() + "_few_rows").str());
      (*twin)->removeAttr(QuantExtDialect::kInitializerAttr);
      (*twin)->setAttr(QuantExtDialect::kRowsAttr,
                       b.getDenseI64ArrayAttr({0, kMaxStreamRows}));
      function->setAttr(
          QuantExtDialect::kRowsAttr,
          b.getDenseI64ArrayAttr(
              {kMaxStreamRows + 1, std::numeric_limits<int64_t>::max()}));
      function->setAttr(QuantExtDialect::kFewRowsAttr,
                        FlatSymbolRefAttr::get(symbols.insert(twin.release())));
    }
  }
};
} // namespace
