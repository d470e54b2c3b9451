//===- MemoryTest.cpp - A GPU whose memory runs out -----------------------===//

#include "MockDriver.h"
#include "Sample.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/Trace.h"

#include <gtest/gtest.h>

using namespace quant_opt::runtime;

/// Has memory run out at each point of `action` in turn, until it succeeds.
/// Returns the number of those points.
template <typename Action>
static int starve(Action action) {
  for (int objects = 0;; ++objects) {
    mock::getState() = {};
    mock::getState().objectsLeft = objects;
    std::string error = getError(action);
    EXPECT_EQ(mock::getState().liveObjects, 0) << error;
    EXPECT_TRUE(mock::getContexts().empty());
    mock::getState() = {};
    if (!error.ends_with(" failed: out of memory (2); free some of the GPU's "
                         "memory, and try again")) {
      EXPECT_EQ(error, "no error");
      return objects;
    }
  }
}

TEST(Memory, RunsOutWhileLoading) {
  // Four kernels, a constant, and the stream that uploads it.
  EXPECT_EQ(starve([] { loadOnGpu(makeSample(), "", Device(0)); }), 6);
}

TEST(Memory, RunsOutInAGuardWithoutChoosingTheFallback) {
  testing::internal::CaptureStderr();
  EXPECT_GT(starve([&] { loadOnGpu(makeGuardedSample(), "", Device(0)); }), 6);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Memory, RunsOutInATrace) {
  EXPECT_EQ(starve([] { Trace().addLaunch(Device(0), "f", "kernel", 10); }), 2);
  EXPECT_EQ(getError([] { Trace().addLaunch(Device(0), "f", "k", INT32_MAX); }),
            "expected at most 4194304 blocks in a traced launch, got "
            "2147483647");
}
