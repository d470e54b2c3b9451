//===- QuantExtAttrs.cpp - Formats and schedules --------------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quant_opt::ext;

using ErrorEmitter = function_ref<InFlightDiagnostic()>;

static FailureOr<SmallVector<int64_t>> parseList(AsmParser &parser) {
  SmallVector<int64_t> values;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseInteger(values.emplace_back());
      }))
    return failure();
  return values;
}

static void printList(AsmPrinter &printer, ArrayRef<int64_t> values) {
  printer << "[" << values << "]";
}

#include "quant-opt/Dialect/QuantExt/IR/QuantExtEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.cpp.inc"

void QuantExtDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.cpp.inc"
      >();
}

LogicalResult PackingAttr::verify(ErrorEmitter emitError, unsigned axis,
                                  ArrayRef<int64_t> order) {
  if (axis > 1)
    return emitError() << "expected packing axis 0 or 1, got " << axis;
  if (constexpr size_t kWordBits = 32; order.size() > kWordBits)
    return emitError() << "expected an order of at most " << kWordBits
                       << " lanes, got " << order.size();
  auto lanes = llvm::to_vector(llvm::seq<int64_t>(order.size()));
  if (!std::is_permutation(order.begin(), order.end(), lanes.begin()))
    return emitError() << "expected the lane order to be a permutation, got ["
                       << order << "]";
  return success();
}

static LogicalResult verifyCode(ErrorEmitter emitError, Type code,
                                bool storesZeros, unsigned zero) {
  if (isa<Float4E2M1FNType, Float8E4M3FNType>(code)) {
    if (storesZeros || zero != 0)
      return emitError() << "expected no zero points with codes of " << code;
    return success();
  }
  if (!code.isUnsignedInteger() ||
      !llvm::is_contained({2U, 3U, 4U, 8U}, code.getIntOrFloatBitWidth()))
    return emitError() << "expected codes of ui2, ui3, ui4, ui8, f4E2M1FN or "
                          "f8E4M3FN, got "
                       << code;
  if (unsigned limit = 1U << code.getIntOrFloatBitWidth(); zero >= limit)
    return emitError() << "expected a zero point below " << limit << ", got "
                       << zero;
  return success();
}

static bool isPlainFloat(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type>(type);
}

static LogicalResult verifyScale(ErrorEmitter emitError, FloatType scale) {
  if (isPlainFloat(scale) || isa<Float8E4M3FNType, Float8E8M0FNUType>(scale))
    return success();
  return emitError()
         << "expected scales of f32, f16, bf16, f8E4M3FN or f8E8M0FNU, got "
         << scale;
}

LogicalResult FormatAttr::verify(ErrorEmitter emitError, Type code,
                                 PackingAttr packing, ArrayRef<int64_t> block,
                                 FloatType scale, PackingAttr zeroPacking,
                                 unsigned zeroOffset, FloatType zero,
                                 Groups groups, Global global) {
  if (failed(verifyCode(emitError, code, zeroPacking || zero, zeroOffset)) ||
      failed(verifyScale(emitError, scale)))
    return failure();
  if (block.size() != 2 || block[0] < 1 || block[1] < 1)
    return emitError() << "expected a block of two positive sizes, got ["
                       << block << "]";
  if (std::max(block[0], block[1]) > kMaxStaticRows)
    return emitError() << "expected a block's sizes to be at most "
                       << kMaxStaticRows << ", got [" << block << "]";
  if (zero && (zeroPacking || zeroOffset != 0 || !isPlainFloat(zero)))
    return emitError()
           << "expected float zero points of f32, f16 or bf16, with "
              "no packing or offset";
  if (groups != Groups::None && (block[0] > 1) == (block[1] > 1))
    return emitError() << "expected a block along one axis for a group index, "
                          "got ["
                       << block << "]";
  return success();
}

LogicalResult RecordAttr::verify(ErrorEmitter emitError, Type code,
                                 unsigned group, FloatType scale, Type zeros,
                                 unsigned zero, bool forBf16) {
  if (forBf16 && !isa<Float4E2M1FNType>(code))
    return emitError() << "expected for_bf16 only with codes of f4E2M1FN";
  if (isa<Float16Type, BFloat16Type>(code) && group == kDepth && !scale &&
      !zeros && zero == 0)
    return success();
  if (failed(verifyCode(emitError, code, !!zeros, zero)) ||
      (scale && failed(verifyScale(emitError, scale))))
    return failure();
  if (group < kMinGroup || kDepth % group != 0)
    return emitError() << "expected a group of 16, 32, 64 or 128, got "
                       << group;
  if (zeros && zeros != code && !isPlainFloat(zeros))
    return emitError() << "expected zeros of " << code
                       << " or a float type, got " << zeros;
  return success();
}

unsigned RecordAttr::getScaleBits() const {
  return getScale() ? getScale().getWidth() : 0;
}

unsigned RecordAttr::getZeroBits() const {
  // The two zero points of a lane fill whole bytes.
  return getZeros() ? std::max(getZeros().getIntOrFloatBitWidth(), 4U) : 0;
}

int64_t RecordAttr::getScalesWord() const {
  return kColumns * kDepth * getBits() / 32;
}

int64_t RecordAttr::getZerosWord() const {
  return getScalesWord() + kColumns * getGroups() * getScaleBits() / 32;
}

int64_t RecordAttr::getWords() const {
  // Copies move multiples of 16 bytes.
  int64_t used = getZerosWord() + kColumns * getGroups() * getZeroBits() / 32;
  return llvm::divideCeilSigned(used, 4) * 4;
}

bool RecordAttr::canNarrowTo(Type input) const {
  if (getGroup() != kDepth || (getZeros() && !getZeros().isInteger()))
    return false;
  if (getBits() != 8)
    return getCode().isInteger(4);
  return input.isInteger() ? getCode().isInteger() && getZero() == 128
                           : getCode() == input;
}

SmallVector<int64_t> RecordAttr::getShape(int64_t depth,
                                          int64_t columns) const {
  return {countBlocks(depth, kDepth), countBlocks(columns, kColumns),
          getWords()};
}

SmallVector<int64_t> RecordAttr::getPanelsShape(int64_t depth,
                                                int64_t lines) const {
  return {countBlocks(depth, kDepth), countBlocks(lines, kPanelLines),
          getWords() * (kPanelLines / kColumns)};
}

LogicalResult
ScheduleAttr::verify(ErrorEmitter emitError, Family family, unsigned rows,
                     unsigned records, unsigned warpsN, unsigned warpsK,
                     unsigned split, Scaling scaling, unsigned occupancy,
                     unsigned blocks, unsigned band, unsigned weightStages,
                     unsigned inputStages, bool prologue, bool epilogue,
                     bool multicast, bool balanced) {
  struct Range {
    StringRef name;
    unsigned value, low, high;
  };
  for (Range range : std::initializer_list<Range>{
           {"rows", rows, 1, 256},
           {"records", records, 1, 8},
           {"warps_n", warpsN, 1, 28},
           {"warps_k", warpsK, 1, 28},
           {"warps_n * warps_k", warpsN * warpsK, 1, 28},
           {"split", split, 1, 8},
           {"occupancy", occupancy, 1, 4},
           {"blocks", blocks, 0, 65536},
           {"band", band, 1, 64},
           {"weight_stages", weightStages, 0, 32},
           {"input_stages", inputStages, 0, 32}})
    if (range.value < range.low || range.value > range.high)
      return emitError() << "expected " << range.name << " from " << range.low
                         << " to " << range.high << ", got " << range.value;

  if (rows % 8 != 0 && (family == Family::Tile || 8 % rows != 0))
    return emitError() << "expected rows to be a multiple of 8"
                       << (family == Family::Tile ? "" : " or to divide 8")
                       << ", got " << rows;
  if (blocks % split != 0)
    return emitError() << "expected blocks to be a multiple of " << split
                       << ", got " << blocks;
  if ((multicast || balanced) &&
      (family != Family::Tile || split > 1 || occupancy > 1))
    return emitError() << "expected the tile family, with a split and an "
                          "occupancy of 1, for multicast or balanced";
  if (multicast && (blocks % 2 != 0 || rows % 16 != 0))
    return emitError() << "expected an even number of blocks, and rows in "
                          "sixteens, for multicast";
  if (balanced && (blocks == 0 || warpsK > 1))
    return emitError() << "expected blocks, and one warp along K, for balanced";
  if (family == Family::Stream)
    return success();
  if (prologue || epilogue)
    return emitError()
           << "expected the stream family for a prologue or an epilogue";
  if (family == Family::Panel &&
      (rows != RecordAttr::kPanelLines || records != 2 || warpsN != 4 ||
       warpsK * split != 1 || blocks != 0))
    return emitError() << "expected 128 rows, 2 records, 4 warps along N and a "
                          "block for each "
                          "tile in the panel family";
  if (warpsN % 4 != 0)
    return emitError() << "expected warps_n to be a multiple of 4 in the tile "
                          "family, got "
                       << warpsN;
  // One stage is still being multiplied when the next is awaited.
  if (inputStages == 1)
    return emitError() << "expected at least 2 input stages in the tile "
                          "family, got 1";
  return success();
}
