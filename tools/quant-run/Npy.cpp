//===- Npy.cpp - NumPy's array files --------------------------------------===//

// A file is the magic string, two bytes of version, the length of the header in
// two bytes (version 1) or four, the header, and the elements. A header reads
//
//   {'descr': '<f2', 'fortran_order': False, 'shape': (7, 64), }

#include "Npy.h"
#include "quant-opt/Runtime/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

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
  bool isShort = file[0] == 1;
  size_t length = isShort ? support::endian::read16le(file.data() + 2)
                          : support::endian::read32le(file.data() + 2);
  file = file.substr(isShort ? 4 : 6);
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
  StringRef data = (*buffer)->getBuffer();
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

  if (Error error = writeToOutput(path, [&](raw_ostream &os) {
        os << kMagic << '\1' << '\0';
        support::endian::write<uint16_t>(os, header.size(), endianness::little);
        os << header << toStringRef(tensor.bytes);
        return Error::success();
      }))
    throw runtime::Error(QuantOptErrorSystem, "cannot write ",
                         toString(std::move(error)));
}

} // namespace quant_opt::run
