//===- CacheTest.cpp - Compiled modules on disk ---------------------------===//

#include "quant-opt/Runtime/Cache.h"
#include "Sample.h"
#include "quant-opt/Runtime/ModuleFormat.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

namespace fs = std::filesystem;
using namespace quant_opt::runtime;

namespace {

struct Cache : testing::Test {
  void SetUp() override {
    std::string name = testing::TempDir() + "quant-opt-XXXXXX";
    root = mkdtemp(name.data());
    setenv("QUANT_OPT_CACHE_DIR", root.c_str(), 1);
  }
  void TearDown() override { fs::remove_all(root); }

  /// Returns the number of compilations so far.
  int load(std::initializer_list<std::string_view> key = {"ir", "sm_90a"}) {
    Module module = loadOrCompile(key, [&] {
      ++compilations;
      return makeSample();
    });
    EXPECT_EQ(serialize(module), serialize(makeSample()));
    return compilations;
  }

  fs::path getEntry() const {
    return *fs::directory_iterator(root / "modules");
  }

  fs::path root;
  std::atomic<int> compilations = 0;
};

TEST_F(Cache, CompilesOnceForEachKey) {
  EXPECT_EQ(load(), 1);
  EXPECT_EQ(load(), 1);
  EXPECT_EQ(load({"ir", "sm_80"}), 2);
  EXPECT_EQ(load({"irs", "m_80"}), 3);
}

TEST_F(Cache, IsPrivate) {
  load();
  EXPECT_EQ(fs::status(root / "modules").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(getEntry()).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(getEntry(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(load(), 2);
}

TEST_F(Cache, ReplacesADamagedEntry) {
  load();
  fs::resize_file(getEntry(), fs::file_size(getEntry()) - 1);
  EXPECT_EQ(load(), 2);
  EXPECT_EQ(load(), 2);
}

TEST_F(Cache, MissesAnEntryOfAnotherBuild) {
  load();
  // An entry starts with the build's hash.
  std::fstream(getEntry()) << "earlier";
  EXPECT_EQ(load(), 2);
}

TEST_F(Cache, WorksWithoutAFolder) {
  std::ofstream(root / "modules") << "a file in the way";
  EXPECT_EQ(load(), 1);
  EXPECT_EQ(load(), 2);
}

TEST_F(Cache, DefaultsToTheUsersCache) {
  unsetenv("QUANT_OPT_CACHE_DIR");
  setenv("XDG_CACHE_HOME", root.c_str(), 1);
  load();
  EXPECT_FALSE(fs::is_empty(root / "quant-opt" / "modules"));
}

TEST_F(Cache, LeavesOneEntryAfterARace) {
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread &thread : threads)
      thread = std::jthread([&] { load(); });
  }
  int before = compilations;
  EXPECT_EQ(load(), before);
  EXPECT_EQ(std::distance(fs::directory_iterator(root / "modules"), {}), 1);
}

} // namespace
