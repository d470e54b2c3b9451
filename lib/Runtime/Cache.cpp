//===- Cache.cpp - Compiled modules on disk -------------------------------===//

#include "quant-opt/Runtime/Cache.h"
#include "quant-opt/Runtime/ModuleFormat.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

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

fs::path getFolder() {
  for (auto [variable, below] : {std::pair{"QUANT_OPT_CACHE_DIR", ""},
                                 {"XDG_CACHE_HOME", "quant-opt"},
                                 {"HOME", ".cache/quant-opt"}})
    if (const char *value = std::getenv(variable); value && *value)
      return fs::path(value) / below / "modules";
  return {};
}

/// Empty unless `path` is a file that only this user can have written.
std::vector<uint8_t> readPrivateFile(const fs::path &path) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return {};
  std::vector<uint8_t> bytes;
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

/// Readers see the old contents or the new, never a part.
void writePrivateFile(const fs::path &path, std::span<const uint8_t> bytes) {
  std::error_code ignored;
  fs::create_directories(path.parent_path().parent_path(), ignored);
  mkdir(path.parent_path().c_str(), S_IRWXU);
  std::string temporary = path.string() + ".XXXXXX";
  int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0)
    return;
  bool written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) != 0 || !written ||
      rename(temporary.c_str(), path.c_str()) != 0)
    unlink(temporary.c_str());
}

} // namespace

Module loadOrCompile(std::initializer_list<std::string_view> key,
                     const std::function<Module()> &compile) {
  fs::path folder = getFolder();
  std::string label(getBuildId());
  if (folder.empty() || label.empty())
    return compile();

  // An entry is its whole key and then the module, so that a collision of file
  // names is only a miss.
  for (std::string_view part : key)
    label.append(std::to_string(part.size())).append(":").append(part);
  fs::path path = folder / std::to_string(std::hash<std::string>()(label));
  std::vector<uint8_t> entry(label.begin(), label.end());

  std::vector<uint8_t> stored = readPrivateFile(path);
  if (stored.size() > entry.size() &&
      std::equal(entry.begin(), entry.end(), stored.begin())) {
    try {
      return deserialize(std::span(stored).subspan(entry.size()));
    } catch (const Error &) {
      unlink(path.c_str());
    }
  }

  Module module = compile();
  std::vector<uint8_t> bytes = serialize(module);
  entry.insert(entry.end(), bytes.begin(), bytes.end());
  writePrivateFile(path, entry);
  return module;
}

} // namespace quant_opt::runtime
