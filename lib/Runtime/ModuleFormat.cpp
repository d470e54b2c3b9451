//===- ModuleFormat.cpp - A module as bytes -------------------------------===//

#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Verify.h"

#include <nlohmann/json.hpp>
#include <zlib.h>

#include <bit>
#include <cstring>
#include <utility>

using nlohmann::json;
using namespace quant_opt::runtime;

// NOLINTBEGIN(readability-identifier-naming): the library fixes these names.

namespace quant_opt::runtime {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorType, element, shape)
static void to_json(json &out, const Expr::Term &term) {
  out = json::array({term.op, term.constant});
}
static void from_json(const json &in, Expr::Term &term) {
  term = {in.at(0).get<Expr::Op>(), in.at(1).get<int64_t>()};
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Expr, terms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, kind, index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap, buffer, element, sizes, strides,
                                   box, swizzle128)
} // namespace quant_opt::runtime

/// Bytes follow the description, and null keeps their place in it.
template <>
struct nlohmann::adl_serializer<std::vector<uint8_t>> {
  static void to_json(json &, const std::vector<uint8_t> &) {}
  static void from_json(const json &, std::vector<uint8_t> &) {}
};

template <>
struct nlohmann::adl_serializer<Parameter> {
  static void to_json(json &out, const Parameter &parameter) {
    std::visit([&](const auto &value) { out = value; }, parameter);
  }
  static void from_json(const json &in, Parameter &parameter) {
    if (in.contains("terms"))
      parameter = in.get<Expr>();
    else if (in.contains("box"))
      parameter = in.get<TensorMap>();
    else
      parameter = in.get<Buffer>();
  }
};

namespace quant_opt::runtime {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, kernel, minRows, maxRows, blocks,
                                   threads, cluster, sharedBytes, overlaps,
                                   parameters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, first, count, operands)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, inputs, results, temporaries,
                                   constants, launches, steps)
} // namespace quant_opt::runtime

template <>
struct nlohmann::adl_serializer<std::optional<Plan>> {
  static void to_json(json &out, const std::optional<Plan> &plan) {
    out = plan ? json(*plan) : json();
  }
  static void from_json(const json &in, std::optional<Plan> &plan) {
    if (!in.is_null())
      plan = in.get<Plan>();
  }
};

// NOLINTEND(readability-identifier-naming)

namespace quant_opt::runtime {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Function, name, arguments, weightArguments,
                                   prepare, callArguments, run, guard)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Kernel, name, cubin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Module, target, kernels, functions)

namespace {

constexpr std::array<uint8_t, 8> kMagic = {'Q', 'O', 'P', 'T', 'M', 'O', 'D'};
/// Goes up whenever a field of Module.h is added or changes its meaning. Older
/// versions must still open.
constexpr uint32_t kVersion = 1;

struct Header {
  std::array<uint8_t, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t checksum = 0;
};
static_assert(std::endian::native == std::endian::little);

uint32_t getChecksum(std::span<const uint8_t> bytes) {
  return crc32_z(0, bytes.data(), bytes.size());
}

template <typename Function, typename Action>
void forEachConstant(Function &function, const Action &action) {
  if (function.prepare)
    std::ranges::for_each(function.prepare->constants, action);
  std::ranges::for_each(function.run.constants, action);
  for (auto &part : function.guard)
    forEachConstant(part, action);
}

/// In the order of the file.
template <typename Module, typename Action>
void forEachBlob(Module &module, const Action &action) {
  for (auto &kernel : module.kernels)
    action(kernel.cubin);
  for (auto &function : module.functions)
    forEachConstant(function, action);
}

std::span<const uint8_t> take(std::span<const uint8_t> &rest, uint64_t size) {
  if (size > rest.size())
    throw Error(QuantOptErrorModule, "invalid module: expected ", size,
                " more bytes, got ", rest.size());
  return std::exchange(rest, rest.subspan(size)).first(size);
}

std::span<const uint8_t> takeBlob(std::span<const uint8_t> &rest) {
  uint64_t size = 0;
  std::memcpy(&size, take(rest, sizeof(size)).data(), sizeof(size));
  return take(rest, size);
}

/// The parser neither recurses nor converts, but what reads its tree does both.
void checkTree(const json &node, int depth) {
  constexpr int kMaxDepth = 16;
  if (depth > kMaxDepth || node.is_number_float())
    throw Error(QuantOptErrorModule,
                "invalid module: expected whole numbers, nested at most ",
                kMaxDepth, " deep");
  if (node.is_structured())
    for (const json &child : node)
      checkTree(child, depth + 1);
}

} // namespace

std::vector<uint8_t> serialize(const Module &module) {
  std::vector<uint8_t> bytes(sizeof(Header));
  auto append = [&](const auto &blob) {
    auto size = std::bit_cast<std::array<uint8_t, 8>>(uint64_t{blob.size()});
    bytes.insert(bytes.end(), size.begin(), size.end());
    bytes.insert(bytes.end(), blob.begin(), blob.end());
  };
  append(json(module).dump(-1, ' ', false, json::error_handler_t::replace));
  forEachBlob(module, append);
  Header header{.checksum =
                    getChecksum(std::span(bytes).subspan(sizeof(Header)))};
  std::memcpy(bytes.data(), &header, sizeof(Header));
  return bytes;
}

bool hasModuleMagic(std::span<const uint8_t> bytes) {
  return bytes.size() >= kMagic.size() &&
         std::equal(kMagic.begin(), kMagic.end(), bytes.begin());
}

Module deserialize(std::span<const uint8_t> bytes) {
  if (!hasModuleMagic(bytes))
    throw Error(QuantOptErrorModule, "not a compiled module: make one with "
                                     "`quant-compile --emit=module`");
  Header header;
  std::memcpy(&header, take(bytes, sizeof(Header)).data(), sizeof(Header));
  if (header.version < 1 || header.version > kVersion)
    throw Error(QuantOptErrorModule, "expected a module of version ", kVersion,
                " or earlier, got ", header.version,
                ": update quant-opt, or compile the module again");
  if (uint32_t actual = getChecksum(bytes); actual != header.checksum)
    throw Error(QuantOptErrorModule, "damaged module: expected checksum ",
                header.checksum, ", got ", actual);

  Module module;
  try {
    std::span<const uint8_t> text = takeBlob(bytes);
    json description = json::parse(text.data(), text.data() + text.size());
    checkTree(description, 0);
    description.get_to(module);
  } catch (const json::exception &error) {
    throw Error(QuantOptErrorModule, "invalid module: ", error.what());
  }
  forEachBlob(module, [&](std::vector<uint8_t> &blob) {
    std::span<const uint8_t> stored = takeBlob(bytes);
    blob.assign(stored.begin(), stored.end());
  });
  if (!bytes.empty())
    throw Error(QuantOptErrorModule, "invalid module: expected its end, got ",
                bytes.size(), " more bytes");
  verify(module);
  return module;
}

} // namespace quant_opt::runtime
