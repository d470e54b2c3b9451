//===- LayoutOps.cpp - Verifiers of repacked operands ---------------------===//

#include "Verify.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

LogicalResult SortGroupsOp::verify() {
  int64_t rows = getGroups().getType().getDimSize(0);
  if (rows <= 0)
    return emitOpError("expected a static number of rows, got ")
           << formatShape(rows);
  int64_t length =
      getLength(rows, getCountAttr().getInt(), getAlignmentAttr().getInt());
  if (getType().getDimSize(0) < length)
    return emitOpError("expected room for ")
           << length << " rows, got " << formatShape(getType().getShape());
  return success();
}

RecordAttr RepackOp::inferRecord(FormatAttr format, int64_t depth,
                                 int64_t columns, bool transposed,
                                 bool forBf16) {
  unsigned axis = transposed ? 1 : 0;
  int64_t length = format.getBlock()[axis], width = format.getBlock()[1 - axis];
  bool isIndexed = format.getGroups() != Groups::None;
  if (isIndexed && format.getGroupAxis() != axis)
    return {};

  // A scale repeats in every record, or part of one, that its block covers.
  FloatType scale = format.getScale();
  int64_t group = std::gcd(length, RecordAttr::kDepth);
  if (isIndexed) {
    if (format.getGroups() == Groups::Uneven || group < RecordAttr::kMinGroup)
      group = RecordAttr::kMinGroup;
  } else if (length >= depth) {
    group = RecordAttr::kDepth;
    if (scale.getWidth() >= 16 && (width == 1 || width >= columns))
      scale = nullptr;
  }
  if (group < RecordAttr::kMinGroup)
    return {};
  Type zeros = format.getZeroPacking() ? format.getCode() : format.getZero();
  return RecordAttr::get(format.getContext(), format.getCode(), group, scale,
                         zeros, zeros ? 0 : format.getZeroOffset(),
                         forBf16 && isa<Float4E2M1FNType>(format.getCode()));
}

LogicalResult RepackOp::verify() {
  int64_t depth = getDepthAttr().getInt(), columns = getColumnsAttr().getInt();
  SmallVector<int64_t> shape = {depth, columns};
  if (getTransposed())
    std::swap(shape[0], shape[1]);
  FormatAttr format = getFormatAttr();
  Type element = getCodes().getType().getElementType();
  if (!format &&
      (element.isInteger() || element.getIntOrFloatBitWidth() != 16 ||
       getZeros() || getGroups()))
    return emitOpError("expected a format, or nothing but f16 or bf16");
  if (getRecord() != (format
                          ? inferRecord(format, depth, columns, getTransposed(),
                                        getRecord().getForBf16())
                          : RecordAttr::getDense(element)))
    return emitOpError("expected records that hold the weight, got ")
           << getRecord();
  if (!getScales() != !getRecord().getScale() || !getOrder() != !getGroups())
    return emitOpError("expected scales if the records hold them, and an order "
                       "if there are groups");
  if (failed(format ? verifyStored(
                          *this, format,
                          {getCodes(), getScales(), getZeros(), getGroups()},
                          shape)
                    : verifyShape(*this, "weight", getCodes(), shape)))
    return failure();
  if (getOrder())
    depth = std::max(depth, getOrder().getType().getDimSize(0));
  return verifyShape(*this, "records", getResult(),
                     getRecord().getShape(depth, columns));
}

LogicalResult PairRecordsOp::verify() {
  int64_t depth = getType().getDimSize(0) * RecordAttr::kDepth;
  int64_t columns = getColumnsAttr().getInt();
  for (auto [source, offset] :
       {std::pair(getFirst(), getFirstOffsetAttr().getInt()),
        std::pair(getSecond(), getSecondOffsetAttr().getInt())}) {
    int64_t held = source.getType().getDimSize(1) * RecordAttr::kColumns;
    if (failed(verifyShape(
            *this, "source", source,
            getRecord().getShape(depth, std::max(held, offset + columns)))))
      return failure();
  }
  return verifyShape(*this, "records", getResult(),
                     getRecord().getShape(depth, 2 * columns));
}

RecordAttr RepackPanelsOp::inferRecord(FormatAttr format, bool transposed) {
  int64_t group = isa<Float8E4M3FNType>(format.getScale()) ? 16 : 32;
  if (!format.isBlockScaled() || format.getGroups() != Groups::None ||
      format.getBlock()[transposed ? 1 : 0] != group)
    return {};
  return RecordAttr::get(format.getContext(), format.getCode(), group,
                         format.getScale(), nullptr, 0, false);
}

LogicalResult RepackPanelsOp::verify() {
  RecordAttr record = inferRecord(getFormat(), getTransposed());
  if (!record)
    return emitOpError("expected NVFP4 or MXFP4 with blocks along K, got ")
           << getFormat();
  return success(
      succeeded(verifyStored(*this, getFormat(),
                             {getCodes(), getScales(), nullptr, nullptr},
                             getShape())) &&
      succeeded(verifyShape(*this, "panels", getResult(),
                            record.getPanelsShape(getDepth(), getLines()))));
}
