//===- ChooseTargetTest.cpp - Which code a GPU runs -----------------------===//

#include "quant-opt/Program/ChooseTarget.h"
#include "MockDriver.h"
#include "quant-opt/Runtime/Error.h"

#include <gtest/gtest.h>

using namespace quant_opt;
using namespace quant_opt::runtime;

/// The chip of the code, and after a colon what it is assembled for.
static std::string choose(int major, int minor, int sharedKiB,
                          const std::string &target = "") {
  mock::State &state = mock::getState();
  state.major = major;
  state.minor = minor;
  state.sharedBytes = sharedKiB * 1024;
  std::string result;
  try {
    GpuOptions options = chooseTarget(Device(0), target);
    result = options.chip + ":" + options.assembleFor;
  } catch (const Error &error) {
    result = error.what();
  }
  state = {};
  return result;
}

TEST(ChooseTarget, KnownChipsRunTheirOwnCode) {
  EXPECT_EQ(choose(8, 0, 164), "sm_80:");
  EXPECT_EQ(choose(8, 6, 100), "sm_86:");
  EXPECT_EQ(choose(8, 9, 100), "sm_89:");
  EXPECT_EQ(choose(9, 0, 228), "sm_90a:");
  EXPECT_EQ(choose(10, 0, 228), "sm_100a:");
  EXPECT_EQ(choose(12, 0, 100), "sm_120a:");
}

TEST(ChooseTarget, OtherChipsRunPortableCode) {
  EXPECT_EQ(choose(8, 7, 164), "sm_86:sm_87");
  EXPECT_EQ(choose(10, 3, 228), "sm_86:sm_103a");
  EXPECT_EQ(choose(12, 1, 100), "sm_86:sm_121a");
  EXPECT_EQ(choose(7, 5, 64),
            "expected a GPU of sm_80 or newer, got sm_75 (Mock GPU)");
}

TEST(ChooseTarget, OlderCodeRunsWhereItFits) {
  EXPECT_EQ(choose(9, 0, 228, "sm_80"), "sm_80:sm_90a");
  EXPECT_EQ(choose(9, 0, 228, "sm_90a"), "sm_90a:");
  EXPECT_EQ(choose(12, 0, 100, "sm_89"), "sm_89:sm_120a");
  EXPECT_EQ(choose(8, 6, 100, "sm_89"),
            "expected a target that runs on sm_86 (Mock GPU), got sm_89");
  EXPECT_EQ(choose(10, 0, 228, "sm_90a"),
            "expected a target that runs on sm_100a (Mock GPU), got sm_90a");
  EXPECT_EQ(choose(8, 9, 100, "sm_80"),
            "expected 167936 bytes of shared memory for code of sm_80, got "
            "102400 (Mock GPU)");
  EXPECT_TRUE(choose(9, 0, 228, "hopper").ends_with("got 'hopper'"));
}
