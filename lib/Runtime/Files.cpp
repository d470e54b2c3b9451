//===- Files.cpp - Files that are whole or absent -------------------------===//

#include "quant-opt/Runtime/Files.h"
#include "quant-opt/Runtime/Error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <vector>

namespace fs = std::filesystem;

namespace quant_opt::runtime {
namespace {

using Parts = std::initializer_list<std::string_view>;

constexpr std::string_view kUnfinished = ".quant-opt-";

[[noreturn]] void fail(const char *action, const fs::path &path,
                       int cause = errno) {
  throw Error(QuantOptErrorSystem, "cannot ", action, " '", path.string(),
              "': ", std::generic_category().message(cause));
}

bool writeAll(int file, Parts parts) {
  for (std::string_view rest : parts)
    while (!rest.empty()) {
      ssize_t count = TEMP_FAILURE_RETRY(write(file, rest.data(), rest.size()));
      if (count < 0)
        return false;
      rest.remove_prefix(count);
    }
  return true;
}

/// Fills a file beside `name`, which is relative to `folder`, and renames it.
/// Without a `mode`, the umask decides. On failure, errno has the cause.
bool replace(int folder, const fs::path &name, Parts parts,
             std::optional<mode_t> mode, bool isDurable) {
  std::random_device random;
  fs::path temporary = name.parent_path() / kUnfinished;
  temporary += std::to_string(uint64_t{random()} << 32 | random());
  int file =
      openat(folder, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
             mode.value_or(DEFFILEMODE));
  if (file < 0)
    return false;
  // Some file systems have no modes.
  if (mode)
    fchmod(file, *mode);
  bool written = writeAll(file, parts) && (!isDurable || fsync(file) == 0);
  if (close(file) == 0 && written &&
      renameat(folder, temporary.c_str(), folder, name.c_str()) == 0)
    return true;
  int cause = errno;
  unlinkat(folder, temporary.c_str(), 0);
  errno = cause;
  return false;
}

int openOrMake(const fs::path &path) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  if (int folder = open(path.c_str(), kFlags); folder >= 0 || errno != ENOENT)
    return folder;
  fs::path above;
  for (const fs::path &part : path)
    if (above /= part; access(above.c_str(), F_OK) != 0 &&
                       mkdir(above.c_str(), S_IRWXU) != 0 && errno != EEXIST)
      fail("make", above);
  return open(path.c_str(), kFlags);
}

struct stat requirePrivate(const Descriptor &file, const fs::path &path) {
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0)
    fail("open", path);
  if (status.st_uid != geteuid())
    throw Error(QuantOptErrorSystem, "'", path.string(),
                "' belongs to another user");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    throw Error(QuantOptErrorSystem, "other users can write to '",
                path.string(), "'");
  return status;
}

} // namespace

Descriptor::~Descriptor() {
  if (number >= 0)
    close(number);
}

void writeFile(const fs::path &path, Parts parts) {
  struct stat status{};
  bool written = false;
  if (path == "-") {
    written = writeAll(STDOUT_FILENO, parts);
  } else if (stat(path.c_str(), &status) != 0) {
    written = replace(AT_FDCWD, path, parts, std::nullopt, /*isDurable=*/true);
  } else if (Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
             file.get() >= 0) {
    // A pipe or a device has nothing to lose, and a link stays a link.
    written = S_ISREG(status.st_mode)
                  ? replace(AT_FDCWD, fs::canonical(path), parts,
                            status.st_mode & ACCESSPERMS, /*isDurable=*/true)
                  : writeAll(file.get(), parts);
  }
  if (!written)
    fail("write", path);
}

PrivateFolder::PrivateFolder(fs::path path)
    : path(std::move(path)), folder(openOrMake(this->path)) {
  requirePrivate(folder, this->path);
}

std::optional<std::string> PrivateFolder::read(const std::string &name) const {
  // Without O_NONBLOCK, a pipe would wait for a writer.
  Descriptor file(
      openat(folder.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0 && errno == ENOENT)
    return std::nullopt;
  std::string bytes(requirePrivate(file, path / name).st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    ssize_t count = TEMP_FAILURE_RETRY(
        ::read(file.get(), &bytes[done], bytes.size() - done));
    if (count <= 0)
      fail("read", path / name, count < 0 ? errno : ENODATA);
    done += count;
  }
  return bytes;
}

void PrivateFolder::write(const std::string &name, Parts parts,
                          bool isDurable) const {
  if (!replace(folder.get(), name, parts, S_IRUSR | S_IWUSR, isDurable))
    fail("write", path / name);
}

void PrivateFolder::lock() const {
  // Where a file system has no locks, writers only risk each other's updates.
  TEMP_FAILURE_RETRY(flock(folder.get(), LOCK_EX));
}

void PrivateFolder::touch(const std::string &name) const {
  utimensat(folder.get(), name.c_str(), nullptr, 0);
}

void PrivateFolder::trim(std::string_view prefix, uint64_t bytes) const {
  struct File {
    std::pair<time_t, long> time;
    uint64_t bytes;
    std::string name;
  };
  std::vector<File> files;
  std::error_code ignored;
  for (const fs::path &file : fs::directory_iterator(path, ignored)) {
    std::string name = file.filename();
    if (struct stat status{};
        (name.starts_with(prefix) || name.starts_with(kUnfinished)) &&
        fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
      files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                       static_cast<uint64_t>(status.st_size),
                       name});
  }
  std::ranges::sort(files, std::greater(), &File::time);
  uint64_t total = 0;
  for (const File &file : files)
    if (total += file.bytes; total > bytes)
      unlinkat(folder.get(), file.name.c_str(), 0);
}

} // namespace quant_opt::runtime
