//===- Cache.cpp - Compiled code on disk ----------------------------------===//

#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/Files.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Verify.h"

#include <link.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <mutex>

namespace fs = std::filesystem;

/// The linker's name for the ELF header of the program or library that it
/// makes.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace quant_opt::runtime {
namespace {

/// Starts the name of each entry, so that no other file is ever evicted.
constexpr std::string_view kPrefix = "entry-";

/// The linker's hash of the binary that holds this code, and so the compiler.
/// Empty if it was linked without one.
std::string_view getBuildId() {
  const auto *image = reinterpret_cast<const char *>(&__ehdr_start);
  std::span segments(
      reinterpret_cast<const ElfW(Phdr) *>(image + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  auto first =
      std::ranges::find(segments, ElfW(Word){PT_LOAD}, &ElfW(Phdr)::p_type);
  for (const ElfW(Phdr) &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    const char *notes = image + (segment.p_vaddr - first->p_vaddr);
    size_t mask = std::max<size_t>(segment.p_align, 4) - 1;
    for (size_t at = 0; at < segment.p_memsz;) {
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
      at = (at + sizeof(*note) + note->n_namesz + mask) & ~mask;
      if (note->n_type == NT_GNU_BUILD_ID)
        return {notes + at, note->n_descsz};
      at = (at + note->n_descsz + mask) & ~mask;
    }
  }
  return {};
}

std::span<const uint8_t> asBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t *>(text.data()), text.size()};
}

std::string getChecksum(std::string_view bytes) {
  return std::to_string(crc32_z(0, asBytes(bytes).data(), bytes.size()));
}

/// The bytes that each folder may hold.
uint64_t getLimit() {
  const char *given = std::getenv("QUANT_OPT_CACHE_MIB");
  std::string_view text = given && *given ? given : "1024";
  uint32_t mebibytes = 0;
  if (auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
      end != text.end() || error != std::errc())
    throw Error(QuantOptErrorArgument,
                "expected a whole number in QUANT_OPT_CACHE_MIB, got ", text);
  return uint64_t{mebibytes} << 20;
}

} // namespace

fs::path getCacheFolder(std::string_view kind) {
  for (auto [variable, below] : {std::pair{"QUANT_OPT_CACHE_DIR", ""},
                                 {"XDG_CACHE_HOME", "quant-opt"},
                                 {"HOME", ".cache/quant-opt"}})
    if (const char *value = std::getenv(variable); value && *value)
      return fs::path(value) / below / kind;
  return {};
}

CacheEntry::CacheEntry(std::string_view kind,
                       std::initializer_list<std::string_view> key)
    : folder(getCacheFolder(kind)), label(getBuildId()) {
  if (label.empty())
    folder.clear();
  for (std::string_view part : key)
    label.append(std::to_string(part.size())).append(":").append(part);
}

std::string CacheEntry::getName() const {
  return std::string(kPrefix) + std::to_string(std::hash<std::string>()(label));
}

// An entry is its whole key, so that a collision of file names is only a miss,
// then the contents, a colon and their checksum.
std::optional<std::string> CacheEntry::read() const {
  if (folder.empty())
    return std::nullopt;
  try {
    PrivateFolder files(folder);
    std::string stored = files.read(getName()).value_or("");
    size_t end = stored.rfind(':');
    if (!stored.starts_with(label) || end == std::string::npos ||
        end < label.size())
      return std::nullopt;
    std::string bytes = stored.substr(label.size(), end - label.size());
    if (stored.substr(end + 1) != getChecksum(bytes))
      return std::nullopt;
    files.touch(getName());
    return bytes;
  } catch (const Error &) {
    // The write that follows a miss mends the entry, or else says why not.
    return std::nullopt;
  }
}

void CacheEntry::write(std::string_view bytes) const {
  if (folder.empty())
    return;
  try {
    uint64_t limit = getLimit();
    PrivateFolder files(folder);
    files.write(getName(), {label, bytes, ":", getChecksum(bytes)},
                /*isDurable=*/false);
    // To list the folder takes long, so the key's hash draws one write in each
    // sixteenth of the limit for it.
    if (std::hash<std::string>()(label) % (limit / 16 + 1) <
        label.size() + bytes.size())
      files.trim(kPrefix, limit);
  } catch (const Error &error) {
    static std::once_flag once;
    std::call_once(
        once, [&] { warn("compiled code is not cached: ", error.what()); });
  }
}

Module loadOrCompile(std::initializer_list<std::string_view> key,
                     const std::function<Module()> &compile) {
  CacheEntry entry("modules", key);
  if (std::optional<std::string> stored = entry.read())
    return deserialize(asBytes(*stored));
  Module module = compile();
  verify(module);
  std::vector<uint8_t> bytes = serialize(module);
  entry.write({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  return module;
}

} // namespace quant_opt::runtime
