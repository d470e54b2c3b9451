//===- ModuleFormat.cpp - A module as bytes -------------------------------===//

#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Verify.h"

#include <nlohmann/json.hpp>
#include <zlib.h>

#include <bit>
#include <cstring>

using nlohmann::json;
using namespace quant_opt::runtime;

// NOLINTBEGIN(readability-identifier-naming): the library fixes these names.

namespace quant_opt::runtime {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorType, element, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Expr::Term, op, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Expr, terms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, kind, index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap, buffer, element, sizes, strides,
                                   box, swizzle128)
} // namespace quant_opt::runtime

template <>
struct nlohmann::adl_serializer<std::vector<uint8_t>> {
  static void to_json(json &out, const std::vector<uint8_t> &bytes) {
    out = json::binary(bytes);
  }
  static void from_json(const json &in, std::vector<uint8_t> &bytes) {
    bytes = in.get_binary();
  }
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
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, inputs, results, temporaries,
                                   constants, launches)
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
/// Goes up whenever a field of Module.h is added or changes its meaning.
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

} // namespace

std::vector<uint8_t> serialize(const Module &module) {
  std::vector<uint8_t> bytes(sizeof(Header));
  json::to_cbor(json(module), bytes);
  Header header{.checksum =
                    getChecksum(std::span(bytes).subspan(sizeof(Header)))};
  std::memcpy(bytes.data(), &header, sizeof(Header));
  return bytes;
}

bool hasModuleMagic(std::span<const uint8_t> bytes) {
  return bytes.size() >= sizeof(Header) &&
         std::equal(kMagic.begin(), kMagic.end(), bytes.begin());
}

Module deserialize(std::span<const uint8_t> bytes) {
  if (!hasModuleMagic(bytes))
    throw Error(QuantOptErrorModule, "not a compiled module: make one with "
                                     "`quant-compile --emit=module`");
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(Header));
  if (header.version != kVersion)
    throw Error(QuantOptErrorModule, "expected module format ", kVersion,
                ", got ", header.version, ": compile the module again");
  std::span<const uint8_t> body = bytes.subspan(sizeof(Header));
  if (uint32_t actual = getChecksum(body); actual != header.checksum)
    throw Error(QuantOptErrorModule, "damaged module: expected checksum ",
                header.checksum, ", got ", actual);

  Module module;
  try {
    json::from_cbor(body.begin(), body.end()).get_to(module);
  } catch (const json::exception &error) {
    throw Error(QuantOptErrorModule, "invalid module: ", error.what());
  }
  verify(module);
  return module;
}

} // namespace quant_opt::runtime
