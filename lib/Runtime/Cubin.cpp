//===- Cubin.cpp - What the driver takes on trust -------------------------===//

#include "quant-opt/Runtime/Cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace quant_opt::runtime {
namespace {

using Sizes = std::map<size_t, size_t>;

constexpr Elf64_Word kInfoSection = SHT_LOPROC;

bool holds(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

/// Nothing unless all `count` lie in `bytes`.
template <typename T>
std::optional<std::vector<T>> readTable(std::string_view bytes, uint64_t offset,
                                        uint16_t count, size_t each) {
  if (!holds(bytes, offset, count * each) || (count != 0 && each != sizeof(T)))
    return std::nullopt;
  std::vector<T> table(count);
  for (size_t i = 0; i < count; ++i)
    std::memcpy(&table[i], &bytes[offset + i * each], each);
  return table;
}

/// A kernel's section `.nv.info.NAME` is a list of attributes. Those of format
/// 4 have a payload, and of them, number 0x17 declares a parameter:
///
///   0        1        2        4   8          10       12
///   | format | number | length | 0 | position | offset | bytes << 18 | flags |
Sizes readParameters(std::string_view info) {
  auto get = [&](size_t at) -> size_t {
    return static_cast<uint8_t>(info[at]) | static_cast<uint8_t>(info[at + 1])
                                                << 8;
  };
  Sizes sizes;
  while (info.size() >= 4) {
    if (get(0) == 0x1704 && info.size() >= 16)
      sizes[get(8)] = std::max(sizes[get(8)], get(14) >> 2);
    info.remove_prefix(std::min(info.size(), 4 + (info[0] == 4 ? get(2) : 0)));
  }
  return sizes;
}

std::optional<Sizes> inspectElf(std::string_view image,
                                const std::string &kernel) {
  auto headers = readTable<Elf64_Ehdr>(image, 0, 1, sizeof(Elf64_Ehdr));
  if (!headers || headers->front().e_ident[EI_CLASS] != ELFCLASS64)
    return std::nullopt;
  const Elf64_Ehdr &header = headers->front();
  auto segments = readTable<Elf64_Phdr>(image, header.e_phoff, header.e_phnum,
                                        header.e_phentsize);
  auto sections = readTable<Elf64_Shdr>(image, header.e_shoff, header.e_shnum,
                                        header.e_shentsize);
  auto holdsSegment = [&](const Elf64_Phdr &segment) {
    return holds(image, segment.p_offset, segment.p_filesz);
  };
  // NVIDIA's other types include some that take no room in the file.
  auto holdsSection = [&](const Elf64_Shdr &section) {
    return section.sh_type == SHT_NOBITS || section.sh_type > kInfoSection ||
           holds(image, section.sh_offset, section.sh_size);
  };
  if (!segments || !sections || header.e_shstrndx >= sections->size() ||
      (*sections)[header.e_shstrndx].sh_type != SHT_STRTAB ||
      !std::ranges::all_of(*segments, holdsSegment) ||
      !std::ranges::all_of(*sections, holdsSection))
    return std::nullopt;

  auto getContents = [&](const Elf64_Shdr &section) {
    return image.substr(section.sh_offset, section.sh_size);
  };
  std::string_view names = getContents((*sections)[header.e_shstrndx]);
  std::string wanted = ".nv.info." + kernel + '\0';
  Sizes sizes;
  for (const Elf64_Shdr &section : *sections) {
    if (section.sh_name >= names.size() || names.back() != '\0')
      return std::nullopt;
    if (section.sh_type == kInfoSection && sizes.empty() &&
        names.substr(section.sh_name).starts_with(wanted))
      sizes = readParameters(getContents(section));
  }
  return sizes;
}

} // namespace

std::optional<Sizes> inspect(const Kernel &kernel) {
  std::string_view image(reinterpret_cast<const char *>(kernel.cubin.data()),
                         kernel.cubin.size());
  if (image.starts_with(ELFMAG))
    return inspectElf(image, kernel.name);
  // The driver's other formats all start with bytes that are not ASCII.
  if (image.ends_with('\0') &&
      std::ranges::all_of(kernel.cubin, [](uint8_t c) { return c < 0x7f; }))
    return Sizes();
  return std::nullopt;
}

} // namespace quant_opt::runtime
