//===- LaunchTest.cpp - Plans on the mock driver --------------------------===//

#include "MockDriver.h"
#include "Sample.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/Shapes.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

using namespace quant_opt::runtime;

static thread_local size_t allocations = 0;

void *operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace {

using Words = std::vector<uint64_t>;
using Dims = std::array<uint32_t, 3>;

constexpr uint64_t kX = 0x1000, kWords = 0x2000, kResidual = 0x3000,
                   kRecords = 0x4000, kY = 0x5000, kWorkspace = 0x100000,
                   kStream = 0x77;

/// Nothing on the host may read device memory, so these addresses are unmapped.
void *toPointer(uint64_t address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

struct Launching : testing::Test {
  Launching() {
    state = {};
    executable = loadOnGpu(makeSample(), "", Device(1));
    state.synchronized.clear();
  }
  ~Launching() override {
    executable.reset();
    EXPECT_EQ(state.liveObjects, 0);
    EXPECT_TRUE(mock::getContexts().empty());
  }

  void setRows(int64_t rows) {
    xShape[0] = residualShape[0] = yShape[0] = rows;
  }
  void run() { executable->launch(QuantOptRun, call); }

  /// Runs, and lists the kernels; `+` marks one that may overlap.
  std::string trace() {
    state.launches.clear();
    run();
    std::string text;
    for (const mock::Launch &launch : state.launches)
      text += (launch.overlaps ? "+" : "") + launch.kernel + ";";
    return text;
  }

  void expectRefusal(const std::string &message) {
    EXPECT_EQ(getError([&] { run(); }), message);
    EXPECT_TRUE(state.launches.empty());
  }

  mock::State &state = mock::getState();
  std::unique_ptr<Executable> executable;
  std::array<int64_t, 2> xShape{7, 64}, wordsShape{8, 32}, residualShape{7, 32},
      yShape{7, 32};
  int64_t recordsShape = 256;
  std::array<QuantOptTensor, 3> arguments{
      {{toPointer(kX), {QuantOptF16, 2, xShape.data()}},
       {toPointer(kWords), {QuantOptI32, 2, wordsShape.data()}},
       {toPointer(kResidual), {QuantOptF16, 2, residualShape.data()}}}};
  QuantOptTensor records{toPointer(kRecords), {QuantOptI32, 1, &recordsShape}};
  QuantOptTensor y{toPointer(kY), {QuantOptF16, 2, yShape.data()}};
  QuantOptCall call{{arguments.data(), 3},
                    {&records, 1},
                    {&y, 1},
                    toPointer(kWorkspace),
                    1 << 20,
                    toPointer(kStream),
                    true};
};

TEST_F(Launching, SetsKernelAttributes) {
  EXPECT_EQ(state.kernelAttributes["few"],
            (std::map<int, int>{{8, 100000}, {9, 100}}));
}

TEST_F(Launching, PreparesFromTheWeightsAlone) {
  arguments[0] = arguments[2] = {};
  executable->launch(QuantOptPrepare, call);
  ASSERT_EQ(state.launches.size(), 1U);
  EXPECT_EQ(state.launches[0].parameters, (Words{kWords, kRecords}));
}

TEST_F(Launching, PassesPointersAndIntegers) {
  arguments[1] = {};
  ASSERT_EQ(trace(), "+few;+add;");
  const mock::Launch &few = state.launches[0], &add = state.launches[1];
  EXPECT_EQ(few.grid, (Dims{132, 1, 1}));
  EXPECT_EQ(few.block, (Dims{288, 1, 1}));
  EXPECT_EQ(few.cluster, (Dims{2, 1, 1}));
  EXPECT_EQ(few.sharedBytes, 100000U);
  EXPECT_EQ(few.stream, toPointer(kStream));
  EXPECT_EQ(few.parameters, (Words{kX, kRecords, kWorkspace, 7}));
  EXPECT_EQ(add.cluster, Dims{});
  EXPECT_EQ(add.parameters,
            (Words{kWorkspace, kResidual, add.parameters[2], kY}));
  EXPECT_EQ(std::memcmp(toPointer(add.parameters[2]), "\1\2\3", 3), 0);
  EXPECT_TRUE(state.synchronized.empty());
}

TEST_F(Launching, EncodesTensorMaps) {
  setRows(33);
  ASSERT_EQ(trace(), "+many;+add;");
  EXPECT_EQ(state.launches[0].grid, (Dims{2, 1, 1}));
  const mock::TensorMap &map = state.maps.at(state.launches[0].parameters[0]);
  EXPECT_EQ(map.type, 1);
  EXPECT_EQ(map.address, toPointer(kX));
  EXPECT_EQ(map.sizes, (Words{64, 33}));
  EXPECT_EQ(map.strides, Words{128});
  EXPECT_EQ(map.box, (std::vector<uint32_t>{64, 32}));
  EXPECT_EQ(map.steps, (std::vector<uint32_t>{1, 1}));
  EXPECT_EQ(map.modes, (std::array{0, 3, 2, 0}));
}

TEST_F(Launching, CarvesOnlyTheTemporariesInUse) {
  EXPECT_EQ(executable->getWorkspaceBytes(QuantOptRun, 7), 512U);
  // 33 * 33 * 4 and 33 * 32 * 2 bytes, each rounded up to 256.
  EXPECT_EQ(executable->getWorkspaceBytes(QuantOptRun, 33), 4608U + 2304U);
  setRows(33);
  run();
  EXPECT_EQ(state.launches.at(0).parameters,
            (Words{0, kWorkspace, kWorkspace + 4608}));
}

TEST_F(Launching, RepeatsLaunchesOnOtherBuffers) {
  Module module = makeSample();
  module.functions[0].run.steps.push_back(
      {2, 1, {{Buffer::Kind::Temporary, 0}}});
  executable = loadOnGpu(module, "", Device(1));
  // 7 * 33 * 4 bytes, which only `many` would need without that step.
  EXPECT_EQ(executable->getWorkspaceBytes(QuantOptRun, 7), 1024U + 512U);
  ASSERT_EQ(trace(), "+few;+add;+add;");
  EXPECT_EQ(state.launches[1].parameters[0], kWorkspace + 1024);
  EXPECT_EQ(state.launches[2].parameters[0], kWorkspace);
}

TEST_F(Launching, SelectsByRows) {
  for (auto [rows, kernels] : {std::pair{0, ""},
                               {1, "+few;"},
                               {16, "+few;+add;"},
                               {17, "+many;+add;"}}) {
    setRows(rows);
    EXPECT_EQ(trace(), kernels);
  }
}

TEST_F(Launching, DoesNotOverlapARepack) {
  call.weightsComplete = false;
  EXPECT_EQ(trace(), "few;+add;");
  setRows(33);
  EXPECT_EQ(trace(), "many;+add;");
}

TEST_F(Launching, WaitsUnlessCapturing) {
  EXPECT_TRUE(executable->tryToWait(call.stream));
  state.capturing = true;
  EXPECT_FALSE(executable->tryToWait(call.stream));
  EXPECT_EQ(state.synchronized, std::vector{call.stream});
}

TEST_F(Launching, LoadsAndRunsDuringACapture) {
  state.capturing = true;
  executable = loadOnGpu(makeSample(), "f", Device(0));
  EXPECT_EQ(trace(), "+few;+add;");
}

TEST_F(Launching, LeavesTheHeapAlone) {
  state.recording = false;
  size_t before = allocations;
  for (int64_t rows : {0, 7, 500}) {
    setRows(rows);
    run();
  }
  EXPECT_EQ(allocations, before);
}

TEST_F(Launching, RestoresTheCallersContext) {
  mock::getContexts() = {mock::getPrimaryContext(0)};
  run();
  EXPECT_EQ(state.launches.at(0).context, mock::getPrimaryContext(1));
  state.launchResult = 719;
  EXPECT_EQ(getError([&] { run(); }),
            "cuLaunchKernelEx failed: mock failure (719)");
  EXPECT_EQ(mock::getContexts(), std::vector{mock::getPrimaryContext(0)});
  mock::getContexts().clear();
}

TEST_F(Launching, RunsOnManyThreads) {
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread &thread : threads)
      thread = std::jthread([&] {
        for (int i = 0; i < 100; ++i)
          run();
      });
  }
  EXPECT_EQ(state.launches.size(), 1600U);
  for (const mock::Launch &launch : state.launches)
    EXPECT_EQ(launch.parameters[0], launch.kernel == "few" ? kX : kWorkspace);
}

TEST_F(Launching, RefusesWrongTypes) {
  y.type.element = QuantOptBF16;
  expectRefusal("result 0: expected tensor<?x32xf16>, got tensor<7x32xbf16>");
  recordsShape = 255;
  expectRefusal(
      "prepared weight 0: expected tensor<256xi32>, got tensor<255xi32>");
  arguments[2] = {};
  expectRefusal("argument 2: expected tensor<?x32xf16>, got nothing");
  arguments[0].type.rank = 1;
  expectRefusal("argument 0: expected tensor<?x64xf16>, got tensor<7xf16>");
  call.arguments.count = 2;
  expectRefusal("expected 3 arguments, got 2");
}

TEST_F(Launching, RefusesWrongRows) {
  residualShape[0] = 8;
  expectRefusal(
      "argument 2: expected 7 rows like the dimensions before it, got 8");
  setRows(kMaxRows + 1);
  expectRefusal("argument 0: expected 0 to 2147482624 rows, got 2147482625");
}

TEST_F(Launching, TakesResultsOfAFractionOfTheRows) {
  Module module = makeSample();
  module.functions[0].run.results[0].shape[0] = 4 * kRows;
  executable = loadOnGpu(module, "", Device(1));
  EXPECT_TRUE(getError([&] { run(); }).ends_with("got tensor<7x32xf16>"));
  EXPECT_TRUE(state.launches.empty());
  yShape[0] = 2;
  EXPECT_EQ(trace(), "+few;+add;");
}

TEST_F(Launching, RefusesWrongMemory) {
  call.workspace = toPointer(0x180);
  expectRefusal("expected a workspace aligned to 256 bytes, got address 0x180");
  call.workspaceBytes = 511;
  expectRefusal("expected a workspace of 512 bytes, got 511");
  arguments[0].data = toPointer(0x1008);
  expectRefusal(
      "argument 0: expected memory aligned to 16 bytes, got address 0x1008");
}

TEST_F(Launching, RefusesTheWrongGpuOrFunction) {
  EXPECT_EQ(getError([] { Device device(2); }),
            "expected a GPU number below 2, got 2; check CUDA_VISIBLE_DEVICES");
  EXPECT_EQ(getError([] { loadOnGpu(makeSample(), "g", Device(0)); }),
            "expected the name of a function (@f), got @g");
  state.major = 8;
  state.minor = 6;
  EXPECT_EQ(getError([] { loadOnGpu(makeSample(), "", Device(0)); }),
            "expected a module for sm_86 (Mock GPU), got one for sm_90a; "
            "compile it with --target=sm_86");
  EXPECT_TRUE(Device(0).supports("sm_80"));
  EXPECT_FALSE(Device(0).supports("sm_89"));
}

TEST(DriverDeathTest, SaysWhatToDoWithoutAGpu) {
  // The driver starts once in a process, so this needs a fresh one.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        setenv("CUDA_VISIBLE_DEVICES", "", 1);
        std::cerr << getError([] { Device device(0); });
        std::exit(0);
      },
      testing::ExitedWithCode(0),
      "check `nvidia-smi` and CUDA_VISIBLE_DEVICES");
}

} // namespace
