//===- Scratch.h - A folder and processes to break --------------*- C++ -*-===//

#ifndef QUANT_OPT_TEST_RUNTIME_SCRATCH_H
#define QUANT_OPT_TEST_RUNTIME_SCRATCH_H

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

namespace scratch {

inline constexpr uid_t kNobody = 65534;

struct Folder : testing::Test {
  Folder() {
    std::string name = testing::TempDir() + "quant-opt-XXXXXX";
    root = mkdtemp(name.data());
  }
  ~Folder() override { std::filesystem::remove_all(root); }

  std::filesystem::path root;
};

inline std::string read(const std::filesystem::path &path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator(file), {}};
}

inline ptrdiff_t countFiles(const std::filesystem::path &folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

/// Runs `action` in `count` processes at once, and gives each its number.
/// Returns 0 if all their expectations held, and else the status of one.
template <typename Action>
int inProcesses(int count, Action action) {
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int number = 0; number < count; ++number)
    if (children.emplace_back(fork()) == 0) {
      EXPECT_NO_THROW(action(number));
      std::fflush(nullptr);
      _exit(testing::Test::HasFailure());
    }
  int worst = 0;
  for (pid_t child : children)
    if (int status = 1; waitpid(child, &status, 0) != child || status != 0)
      worst = status;
  return worst;
}

/// From here on, a write past `bytes` of a file fails, or ends the process.
inline void fillDisk(rlim_t bytes, bool kills) {
  std::signal(SIGXFSZ, kills ? +[](int) { raise(SIGKILL); } : SIG_IGN);
  rlimit limit = {bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

/// Root may write anywhere, so it becomes another user, who is given the
/// folder `owned`.
inline void dropPrivileges(const std::filesystem::path &owned) {
  if (geteuid() != 0)
    return;
  ASSERT_EQ(chown(owned.c_str(), kNobody, kNobody), 0);
  for (const auto &file : std::filesystem::recursive_directory_iterator(owned))
    ASSERT_EQ(chown(file.path().c_str(), kNobody, kNobody), 0);
  ASSERT_EQ(setuid(kNobody), 0);
}

} // namespace scratch

#endif // QUANT_OPT_TEST_RUNTIME_SCRATCH_H
