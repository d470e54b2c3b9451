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
  int64_t count = getCountAttr().getInt(), step = getAlignmentAttr().getInt();
  if (failed(verifyAtMost(*this, "rows", rows, kMaxWidth)) ||
      failed(verifyAtMost(*this, "groups", count, kMaxWidth)) ||
      failed(verifyAtMost(*this, "rows of alignment", step, kMaxWidth)))
    return failure();
  int64_t length = getLength(rows, count, step);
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
  if (failed(verifyAtMost(*this, "rows", depth, kMaxWidth)) ||
      failed(verifyAtMost(*this, "columns", columns, kMaxWidth)))
    return failure();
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
  int64_t steps = getType().getDimSize(0), columns = getColumnsAttr().getInt();
  if (failed(verifyAtMost(*this, "records along K", steps, kMaxWidth)) ||
      failed(verifyAtMost(*this, "columns", columns, kMaxWidth)))
    return failure();
  int64_t depth = steps * RecordAttr::kDepth;
  for (auto [source, offset] :
       {std::pair(getFirst(), getFirstOffsetAttr().getInt()),
        std::pair(getSecond(), getSecondOffsetAttr().getInt())}) {
    int64_t held = source.getType().getDimSize(1) * RecordAttr::kColumns;
    if (failed(verifyAtMost(*this, "columns of offset", offset, kMaxWidth)) ||
        failed(verifyShape(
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
  if (getDepth() <= 0 || (getLines() <= 0 && ShapedType::isStatic(getLines())))
    return emitOpError("expected a static K, and at least one line, got ")
           << formatShape(getShape());
  return success(
      succeeded(verifyAtMost(*this, "terms along K", getDepth(), kMaxWidth)) &&
      succeeded(verifyAtMost(*this, "lines", getLines(), kMaxStaticRows)) &&
      succeeded(verifyStored(*this, getFormat(),
                             {getCodes(), getScales(), nullptr, nullptr},
                             getShape())) &&
      succeeded(verifyShape(*this, "panels", getResult(),
                            record.getPanelsShape(getDepth(), getLines()))));
}
