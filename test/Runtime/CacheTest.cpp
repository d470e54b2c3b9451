//===- CacheTest.cpp - Compiled modules on disk ---------------------------===//

#include "quant-opt/Runtime/Cache.h"
#include "Sample.h"
#include "Scratch.h"
#include "quant-opt/Runtime/ModuleFormat.h"

#include <sys/stat.h>

#include <atomic>
#include <thread>

namespace fs = std::filesystem;
using namespace quant_opt::runtime;
using namespace scratch;

namespace {

struct Cache : Folder {
  Cache() { setenv("QUANT_OPT_CACHE_DIR", root.c_str(), 1); }
  ~Cache() override { unsetenv("QUANT_OPT_CACHE_MIB"); }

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

TEST_F(Cache, MakesPrivateFoldersWhateverTheUmask) {
  setenv("QUANT_OPT_CACHE_DIR", (root / "a" / "b").c_str(), 1);
  mode_t mask = umask(0);
  load();
  umask(mask);
  for (const char *folder : {"a", "a/b", "a/b/modules"})
    EXPECT_EQ(fs::status(root / folder).permissions(), fs::perms::owner_all);
}

TEST_F(Cache, DistrustsAFolderThatOthersCanWriteTo) {
  load();
  fs::permissions(root / "modules", fs::perms::group_write,
                  fs::perm_options::add);
  EXPECT_EQ(load(), 2);
  EXPECT_EQ(load({"other"}), 3);
  EXPECT_EQ(countFiles(root / "modules"), 1);
}

TEST_F(Cache, DistrustsWhatAnotherUserOwns) {
  if (geteuid() != 0)
    GTEST_SKIP() << "only root can give a file away";
  load();
  ASSERT_EQ(chown(getEntry().c_str(), kNobody, kNobody), 0);
  EXPECT_EQ(load(), 2);
  EXPECT_EQ(load(), 2);
  ASSERT_EQ(chown((root / "modules").c_str(), kNobody, kNobody), 0);
  EXPECT_EQ(load(), 3);
}

TEST_F(Cache, MissesAtEveryTruncationAndFlippedBit) {
  CacheEntry entry("modules", {"key"});
  entry.write("con:tents");
  std::string whole = read(getEntry());
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] ^= static_cast<char>(1 << bit % 8);
    for (const std::string &damaged : {flipped, whole.substr(0, bit / 8)}) {
      std::ofstream(getEntry()) << damaged;
      ASSERT_EQ(entry.read(), std::nullopt) << bit;
    }
  }
  entry.write("contents");
  EXPECT_EQ(entry.read(), "contents");
}

TEST_F(Cache, SurvivesAFullDiskAndAKilledWriter) {
  for (bool kills : {false, true}) {
    EXPECT_EQ(inProcesses(1,
                          [&](int) {
                            fillDisk(1000, kills);
                            EXPECT_EQ(load(), 1);
                          }),
              kills ? SIGKILL : 0);
    EXPECT_EQ(countFiles(root / "modules"), kills ? 1 : 0);
  }
  EXPECT_EQ(load(), 1);
  EXPECT_EQ(load(), 1);
  // What the killed one left is evicted like an entry.
  setenv("QUANT_OPT_CACHE_MIB", "0", 1);
  load({"other"});
  EXPECT_EQ(countFiles(root / "modules"), 0);
}

TEST_F(Cache, ServesFromAReadOnlyFolder) {
  load();
  fs::permissions(root / "modules", fs::perms::owner_write,
                  fs::perm_options::remove);
  EXPECT_EQ(inProcesses(1,
                        [&](int) {
                          dropPrivileges(root);
                          EXPECT_EQ(load(), 1);
                          EXPECT_EQ(load({"other"}), 2);
                          EXPECT_EQ(load({"other"}), 3);
                        }),
            0);
  fs::permissions(root / "modules", fs::perms::owner_all);
}

TEST_F(Cache, EvictsWhatWasUsedLongestAgo) {
  setenv("QUANT_OPT_CACHE_MIB", "1", 1);
  std::string third(300'000, 'x');
  for (const char *key : {"a", "b", "c"})
    CacheEntry("modules", {key}).write(third);
  std::ofstream(root / "modules" / "notes") << "not an entry";
  for (const fs::path &file : fs::directory_iterator(root / "modules"))
    fs::last_write_time(file,
                        fs::last_write_time(file) - std::chrono::hours(1));
  EXPECT_TRUE(CacheEntry("modules", {"a"}).read());
  EXPECT_TRUE(CacheEntry("modules", {"c"}).read());
  CacheEntry("modules", {"d"}).write(third);
  for (std::string key : {"a", "b", "c", "d"})
    EXPECT_EQ(CacheEntry("modules", {key}).read().has_value(), key != "b");
  EXPECT_TRUE(fs::exists(root / "modules" / "notes"));
}

TEST_F(Cache, GivesEightProcessesTheRightContentsWhileItEvicts) {
  setenv("QUANT_OPT_CACHE_MIB", "1", 1);
  EXPECT_EQ(
      inProcesses(8,
                  [&](int number) {
                    for (int turn = 0; turn < 40; ++turn) {
                      std::string key(
                          1, static_cast<char>('a' + (number + turn) % 16));
                      std::string contents(100'000, key[0]);
                      CacheEntry entry("modules", {key});
                      EXPECT_TRUE(entry.read().value_or(contents) == contents);
                      entry.write(contents);
                    }
                  }),
      0);
  EXPECT_LE(countFiles(root / "modules"), 10);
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
  EXPECT_EQ(countFiles(root / "modules"), 1);
}

} // namespace
