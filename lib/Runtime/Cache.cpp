//===- Cache.cpp - Compiled code on disk ----------------------------------===//

#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/ModuleFormat.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>

namespace fs = std::filesystem;

/// The linker's name for the ELF header of the program or library that it
/// makes.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace quant_opt::runtime {
namespace {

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

} // namespace

fs::path getCacheFolder(std::string_view kind) {
  for (auto [variable, below] : {std::pair{"QUANT_OPT_CACHE_DIR", ""},
                                 {"XDG_CACHE_HOME", "quant-opt"},
                                 {"HOME", ".cache/quant-opt"}})
    if (const char *value = std::getenv(variable); value && *value)
      return fs::path(value) / below / kind;
  return {};
}

std::string readPrivateFile(const fs::path &path) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return {};
  std::string bytes;
  struct stat status{};
  if (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    bytes.resize(status.st_size);
    if (read(file, bytes.data(), bytes.size()) != status.st_size)
      bytes.clear();
  }
  close(file);
  return bytes;
}

bool writePrivateFile(const fs::path &path, std::string_view bytes) {
  std::error_code ignored;
  fs::create_directories(path.parent_path().parent_path(), ignored);
  mkdir(path.parent_path().c_str(), S_IRWXU);
  std::string temporary = path.string() + ".XXXXXX";
  int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0)
    return false;
  bool written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) == 0 && written &&
      rename(temporary.c_str(), path.c_str()) == 0)
    return true;
  unlink(temporary.c_str());
  return false;
}

CacheEntry::CacheEntry(std::string_view kind,
                       std::initializer_list<std::string_view> key)
    : label(getBuildId()) {
  fs::path folder = getCacheFolder(kind);
  if (folder.empty() || label.empty())
    return;
  for (std::string_view part : key)
    label.append(std::to_string(part.size())).append(":").append(part);
  path = folder / std::to_string(std::hash<std::string>()(label));
}

// An entry is its whole key, so that a collision of file names is only a miss,
// then the contents, a colon and their checksum.
std::optional<std::string> CacheEntry::read() const {
  std::string stored = readPrivateFile(path);
  size_t end = stored.rfind(':');
  if (!stored.starts_with(label) || end == std::string::npos ||
      end < label.size())
    return std::nullopt;
  std::string bytes = stored.substr(label.size(), end - label.size());
  if (stored.substr(end + 1) != getChecksum(bytes))
    return std::nullopt;
  return bytes;
}

void CacheEntry::write(std::string_view bytes) const {
  if (!path.empty())
    writePrivateFile(path, std::string(label).append(bytes).append(":").append(
                               getChecksum(bytes)));
}

Module loadOrCompile(std::initializer_list<std::string_view> key,
                     const std::function<Module()> &compile) {
  CacheEntry entry("modules", key);
  if (std::optional<std::string> stored = entry.read())
    return deserialize(asBytes(*stored));
  Module module = compile();
  std::vector<uint8_t> bytes = serialize(module);
  entry.write({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  return module;
}

} // namespace quant_opt::runtime
