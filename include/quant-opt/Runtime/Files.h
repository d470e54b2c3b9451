//===- Files.h - Files that are whole or absent -----------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_FILES_H
#define QUANT_OPT_RUNTIME_FILES_H

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace quant_opt::runtime {

/// Writes `parts` one after the other, to standard output if `path` is `-`. A
/// file that is there keeps its contents until all is on the disk, and its
/// mode. Throws an Error with the path and the cause.
void writeFile(const std::filesystem::path &path,
               std::initializer_list<std::string_view> parts);

/// An open file or folder.
class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor();

  /// Negative if it could not be opened.
  int get() const { return number; }

private:
  int number;
};

/// A folder that only this user can write to. It stays the same one whatever
/// happens to its path. Members throw an Error with the path and the cause.
class PrivateFolder {
public:
  /// Makes what is missing of `path`, for this user alone. Throws if another
  /// user owns the folder, or can write to it.
  explicit PrivateFolder(std::filesystem::path path);

  const std::filesystem::path &getPath() const { return path; }

  /// Nothing if there is no such file. Throws if another user can have written
  /// it.
  std::optional<std::string> read(const std::string &name) const;

  /// Readers see the old contents or the new, never a part. If `isDurable`,
  /// that also holds after a loss of power.
  void write(const std::string &name,
             std::initializer_list<std::string_view> parts,
             bool isDurable) const;

  /// Waits until no other object has this folder locked, and keeps it locked
  /// while this one lives.
  void lock() const;

  /// Makes a file the last that `trim` deletes.
  void touch(const std::string &name) const;

  /// Deletes the oldest of the files whose names start with `prefix`, and of
  /// those that killed writers left, until they take at most `bytes`.
  void trim(std::string_view prefix, uint64_t bytes) const;

private:
  std::filesystem::path path;
  Descriptor folder;
};

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_FILES_H
