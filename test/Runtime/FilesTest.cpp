//===- FilesTest.cpp - Files that are whole or absent ---------------------===//

#include "quant-opt/Runtime/Files.h"
#include "Sample.h"
#include "Scratch.h"

namespace fs = std::filesystem;
using namespace quant_opt::runtime;
using namespace scratch;

namespace {

struct Files : Folder {
  Files() { writeFile(path, {"o", "ld"}); }

  std::string write(const std::string &text) const {
    return getError([&] { writeFile(path, {text}); });
  }

  fs::path path = root / "file";
};

TEST_F(Files, KeepTheirModeAndLinks) {
  fs::permissions(path, fs::perms::owner_all | fs::perms::others_write);
  fs::create_symlink("file", root / "link");
  writeFile(root / "link", {"new"});
  EXPECT_EQ(read(path), "new");
  EXPECT_EQ(fs::status(path).permissions(),
            fs::perms::owner_all | fs::perms::others_write);
  EXPECT_EQ(countFiles(root), 2);
}

TEST_F(Files, SurviveAFullDisk) {
  EXPECT_EQ(inProcesses(1,
                        [&](int) {
                          fillDisk(4096, /*kills=*/false);
                          EXPECT_EQ(write(std::string(5000, 'x')),
                                    "cannot write '" + path.string() +
                                        "': File too large");
                        }),
            0);
  EXPECT_EQ(read(path), "old");
  EXPECT_EQ(countFiles(root), 1);
}

TEST_F(Files, SurviveAKilledWriter) {
  EXPECT_EQ(inProcesses(1,
                        [&](int) {
                          fillDisk(4096, /*kills=*/true);
                          write(std::string(5000, 'x'));
                        }),
            SIGKILL);
  EXPECT_EQ(read(path), "old");
}

TEST_F(Files, StayIfReadOnly) {
  fs::permissions(path, fs::perms::owner_read);
  EXPECT_EQ(inProcesses(1,
                        [&](int) {
                          dropPrivileges(root);
                          EXPECT_EQ(write("new"), "cannot write '" +
                                                      path.string() +
                                                      "': Permission denied");
                        }),
            0);
  EXPECT_EQ(read(path), "old");
}

TEST_F(Files, MayBePipes) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  Descriptor from(ends[0]), to(ends[1]);
  writeFile("/dev/fd/" + std::to_string(to.get()), {"ab", "c"});
  std::string text(3, ' ');
  EXPECT_EQ(::read(from.get(), text.data(), text.size()), 3);
  EXPECT_EQ(text, "abc");
}

TEST_F(Files, LoseNoUpdateUnderALock) {
  EXPECT_EQ(inProcesses(8,
                        [&](int) {
                          for (int turn = 0; turn < 20; ++turn) {
                            PrivateFolder folder(root / "shared");
                            folder.lock();
                            folder.write(
                                "tally",
                                {folder.read("tally").value_or(""), "I"},
                                /*isDurable=*/false);
                          }
                        }),
            0);
  EXPECT_EQ(read(root / "shared" / "tally").size(), 160U);
}

} // namespace
