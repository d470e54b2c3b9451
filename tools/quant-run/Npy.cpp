//===- Npy.cpp - NumPy's array files --------------------------------------===//

// A file is the magic string, two bytes of version, the length of the header in
// two bytes (version 1) or four, the header, and the elements. A header reads
//
//   {'descr': '<f2', 'fortran_order': False, 'shape': (7, 64), }

#include "Npy.h"
#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using quant_opt::runtime::ElementType;

namespace quant_opt::run {
namespace {

constexpr StringLiteral kMagic = "\x93NUMPY";

template <typename... Parts>
[[noreturn]] void fail(const std::string &path, const Parts &...parts) {
  throw runtime::Error(QuantOptErrorArgument, path, ": ", parts...);
}

/// Such as `f2`. NumPy has no 8-bit floats, so bytes hold their bits.
std::string getTypeCode(ElementType element) {
  if (isFloat8(element))
    return "u1";
  const char *kind = element == ElementType::U8 ? "u" : "i";
  return (getSemantics(element) ? "f" : kind) +
         std::to_string(runtime::getByteSize(element));
}

struct Header {
  bool bigEndian = false;
  std::string typeCode;
  bool columnMajor = false;
  std::vector<int64_t> shape;
};

/// Leaves the elements in `file`.
Header consumeHeader(const std::string &path, StringRef &file) {
  if (!file.consume_front(kMagic) || file.size() < 6)
    fail(path, "not a .npy file");
  if (file[0] < 1 || file[0] > 3)
    fail(path, "expected a .npy file of version 1 to 3, got ",
         +static_cast<uint8_t>(file[0]));
  bool isShort = file[0] == 1;
  size_t length = isShort ? support::endian::read16le(file.data() + 2)
                          : support::endian::read32le(file.data() + 2);
  file = file.substr(isShort ? 4 : 6);
  if (size_t most = std::min<size_t>(file.size(), UINT16_MAX); length > most)
    fail(path, "expected a header of at most ", most, " bytes, got ", length);
  StringRef text = file.substr(0, length);
  file = file.substr(length);

  auto field = [&](const char *name, const char *pattern) {
    SmallVector<StringRef> groups;
    if (!Regex(std::string("'") + name + "' *: *" + pattern)
             .match(text, &groups))
      fail(path, "expected the header of a plain array, got no usable '", name,
           "'");
    return groups[1];
  };
  StringRef type = field("descr", "'([<>|=][^']+)'");
  Header header{type[0] == '>',
                type.drop_front().str(),
                field("fortran_order", "(True|False)") == "True",
                {}};
  SmallVector<StringRef> sizes;
  field("shape", "\\(([0-9, ]*)\\)")
      .trim()
      .split(sizes, ',', -1, /*KeepEmpty=*/false);
  if (sizes.size() > runtime::kMaxRank)
    fail(path, "expected at most ", runtime::kMaxRank, " dimensions, got ",
         sizes.size());
  for (StringRef size : sizes)
    if (size.trim().getAsInteger(10, header.shape.emplace_back()))
      fail(path, "expected a dimension, got '", size.str(), "'");
  return header;
}

/// Where the element at a row-major `index` lies in column-major order.
size_t getColumnMajorIndex(size_t index, ArrayRef<int64_t> shape) {
  size_t result = 0;
  for (int64_t size : reverse(shape)) {
    result = result * size + index % size;
    index /= size;
  }
  return result;
}

} // namespace

HostTensor readNpy(const std::string &path, ElementType element) {
  auto buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    fail(path, buffer.getError().message());
  return parseNpy(path, (*buffer)->getBuffer(), element);
}

HostTensor parseNpy(const std::string &path, StringRef data,
                    ElementType element) {
  Header header = consumeHeader(path, data);

  bool isRaw = (element == ElementType::BF16 && header.typeCode == "V2") ||
               (isFloat8(element) && header.typeCode == "V1");
  ElementType stored =
      element == ElementType::BF16 && !isRaw ? ElementType::F32 : element;
  std::string expected = getTypeCode(stored);
  bool isOtherSign =
      expected[0] != 'f' && (header.typeCode == "i" + expected.substr(1) ||
                             header.typeCode == "u" + expected.substr(1));
  if (header.typeCode != expected && !isRaw && !isOtherSign)
    fail(path, "expected dtype '", expected, "', got '", header.typeCode, "'");
  runtime::TensorType type{stored, header.shape};
  if (size_t bytes = runtime::getByteSize(type, 0); bytes != data.size())
    fail(path, "expected ", bytes, " bytes of elements, got ", data.size());

  HostTensor tensor(type);
  size_t width = runtime::getByteSize(stored);
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    size_t source =
        header.columnMajor ? getColumnMajorIndex(i, header.shape) : i;
    uint8_t *target = &tensor.bytes[i * width];
    std::memcpy(target, data.data() + source * width, width);
    if (header.bigEndian)
      std::reverse(target, target + width);
  }
  return stored == element ? std::move(tensor) : tensor.convert(element);
}

void writeNpy(const std::string &path, const HostTensor &tensor) {
  if (tensor.type.element == ElementType::BF16) {
    writeNpy(path, tensor.convert(ElementType::F32));
    return;
  }
  std::string header = "{'descr': '<" + getTypeCode(tensor.type.element) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t size : tensor.type.shape)
    header += std::to_string(size) + ", ";
  header += "), }";
  // Spaces and a newline pad the header, so that the elements are aligned.
  size_t prefix = kMagic.size() + 4;
  header.resize(alignTo(prefix + header.size() + 1, 64) - prefix - 1, ' ');
  header += '\n';

  std::string start = (kMagic + StringRef("\1\0\0\0", 4)).str();
  support::endian::write16le(&start[prefix - 2], header.size());
  runtime::writeFile(path, {start, header, toStringRef(tensor.bytes)});
}

} // namespace quant_opt::run
