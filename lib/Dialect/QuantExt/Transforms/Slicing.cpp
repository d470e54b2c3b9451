//===- Slicing.cpp - Where an op can be cut -------------------------------===//

#include "Slicing.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt::ext;

using Runs = SmallVector<Run, 2>;

static Runs each() { return {{0}, {1}}; }

/// `runs`, for the `words` in which they are packed.
static Runs pack(Runs runs, Value words, unsigned bits, PackingAttr packing,
                 Slicing &slicing) {
  Run &run = runs[packing.getAxis()];
  int64_t width = getElementTypeOrSelf(words).getIntOrFloatBitWidth();
  int64_t common = std::gcd<int64_t>(width, bits);
  run.count *= bits / common;
  run.per *= width / common;
  slicing.allowsDynamicRows &= packing.getAxis() == 1;
  return runs;
}

/// The runs of codes, scales and any zero points.
static SmallVector<Runs> sliceStored(Slicing &slicing, FormatAttr format,
                                     const StoredTensors &stored) {
  Runs blocks = each();
  for (unsigned axis : {0, 1}) {
    blocks[axis].per = format.getBlock()[axis];
    if (!slicing.stepsByGranule && blocks[axis].per > 1 &&
        blocks[axis].per >= slicing.getSize(axis))
      blocks[axis] = {};
  }
  if (stored.groups) {
    unsigned axis = format.getGroupAxis();
    slicing.granule[axis] = slicing.getSize(axis);
    blocks[axis] = {};
  }
  slicing.allowsDynamicRows = format.getBlock()[0] == 1;
  SmallVector<Runs> runs = {pack(each(), stored.codes, format.getBits(),
                                 format.getPacking(), slicing),
                            blocks};
  if (format.getZeroPacking())
    blocks = pack(blocks, stored.zeros, format.getBits(),
                  format.getZeroPacking(), slicing);
  if (stored.zeros)
    runs.push_back(blocks);
  return runs;
}

static Slicing slice(DequantizeOp op) {
  Slicing slicing = {op};
  slicing.operands = sliceStored(
      slicing, op.getFormat(),
      {op.getCodes(), op.getScales(), op.getZeros(), op.getGroups()});
  return slicing;
}

static Slicing slice(QuantizeOp op) {
  Slicing slicing = {.elements = op.getInput(), .stepsByGranule = true};
  slicing.operands = {each()};
  slicing.results =
      sliceStored(slicing, op.getFormat(),
                  {op.getCodes(), op.getScales(), op.getZeros(), nullptr});
  return slicing;
}

static Slicing slice(UnpackOp op) {
  Slicing slicing = {op};
  slicing.operands = {
      pack(each(), op.getWords(), op.getBits(), op.getPacking(), slicing)};
  return slicing;
}

static Slicing slice(PackOp op) {
  Slicing slicing = {.elements = op.getCodes(), .stepsByGranule = true};
  slicing.operands = {each()};
  slicing.results = {pack(each(), op, op.getBits(), op.getPacking(), slicing)};
  return slicing;
}

static Slicing slice(MatmulOp op) {
  Slicing slicing = {op.getInit()};
  slicing.operands = {{{0}, {}},
                      op.getTransposed() ? Runs{{1}, {}} : Runs{{}, {1}}};
  if (op.getBias())
    slicing.operands.push_back({Run{1}});
  slicing.operands.push_back(each());
  return slicing;
}

static Slicing slice(GateOp op) {
  bool isShared = op.getGate().getType().getDimSize(1) == 1;
  return {.elements = op.getValue(),
          .operands = {isShared ? Runs{{0}, {}} : each(), each()}};
}

static Slicing slice(RmsNormOp op) {
  return {.elements = op.getInput(),
          .granule = {1, op.getType().getDimSize(1)},
          .operands = {each()}};
}

static Slicing slice(RotateHadamardOp op) {
  return {.elements = op.getInput(),
          .granule = {1, op.getBlockAttr().getInt()},
          .operands = {each()}};
}

static Slicing slice(RotateGivensOp op) {
  return {.elements = op.getInput(),
          .granule = {1, op.getGroupAttr().getInt()},
          .operands = {each(), {{}, {1}}, {{}, {1, 1, 2}}, {{}, {1}}}};
}

Slicing quant_opt::ext::getSlicing(Operation *op) {
  Slicing slicing =
      TypeSwitch<Operation *, Slicing>(op)
          .Case<DequantizeOp, GateOp, MatmulOp, PackOp, QuantizeOp, RmsNormOp,
                RotateGivensOp, RotateHadamardOp, UnpackOp>(
              [](auto op) { return slice(op); });
  slicing.operands.resize(op->getNumOperands());
  slicing.results.resize(op->getNumResults(), each());
  for (const Runs &runs : llvm::concat<Runs>(slicing.operands, slicing.results))
    for (Run run : runs)
      if (run.axis)
        slicing.granule[*run.axis] =
            std::lcm(slicing.granule[*run.axis], run.per);
  // A last step that is short would have results of another ratio.
  for (unsigned axis : {0, 1})
    if (int64_t size = slicing.getSize(axis);
        ShapedType::isStatic(size) && size % slicing.getStep(axis) != 0)
      slicing.granule[axis] = size;
  return slicing;
}
