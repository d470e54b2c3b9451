//===- TuningTest.cpp - The tuner, with times that the test makes up ------===//

#include "MockDriver.h"
#include "quant-opt-c/QuantOpt.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

namespace fs = std::filesystem;
using nlohmann::json;

namespace {

constexpr std::string_view kLinear = R"(
  #gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                            zero_packing = <axis = 1>>
  !x = tensor<?x512xf16>
  func.func @f(%x: !x, %codes: tensor<64x512xi32>, %scales: tensor<4x512xf16>,
               %zeros: tensor<4x64xi32>) -> !x {
    %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
        : tensor<64x512xi32>, tensor<4x512xf16>, tensor<4x64xi32> -> tensor<512x512xf16>
    %y = quant_ext.matmul ins(%x, %w : !x, tensor<512x512xf16>) outs(%x : !x) -> !x
    return %y : !x
  })";

std::string getMessage(QuantOptError *error) {
  std::string message = error ? quantOptGetErrorMessage(error) : "";
  quantOptDestroyError(error);
  return message;
}

bool isMatmul(const mock::Launch &launch) {
  return launch.kernel.starts_with("matmul");
}

/// Every plan takes 100 us and writes ones, except that which decodes once.
struct Tuning : testing::Test {
  static void SetUpTestSuite() {
    std::string name = testing::TempDir() + "quant-opt-XXXXXX";
    setenv("QUANT_OPT_CACHE_DIR", mkdtemp(name.data()), 1);
  }
  static void TearDownTestSuite() { fs::remove_all(getCache()); }
  static fs::path getCache() { return std::getenv("QUANT_OPT_CACHE_DIR"); }

  void SetUp() override {
    mock::getState() = {};
    ASSERT_EQ(quantOptParse(kLinear.data(), kLinear.size(), nullptr, nullptr,
                            &program),
              nullptr);
    tuning.rows = &tunedRows;
    tuning.rowCount = 1;
    tuning.candidates = 2;
    tuning.context = this;
  }
  void TearDown() override {
    quantOptDestroyProgram(program);
    EXPECT_EQ(getMessage(quantOptClearTuning()), "");
    EXPECT_EQ(mock::getState().liveObjects, 0);
    mock::getState() = {};
  }

  /// Returns the error, or else sets `report`.
  std::string tune() {
    mock::State &state = mock::getState();
    bool wasDense = false;
    state.onLaunch = [&](const mock::Launch &launch) {
      if (!isMatmul(launch))
        return;
      bool isDense = state.launches.size() > 1 &&
                     !isMatmul(state.launches.end()[-2]) && started;
      started = true;
      turns += static_cast<int>(wasDense && !isDense);
      wasDense = isDense;
      if (isDense)
        writeDense(state.filled);
      else
        std::ranges::fill(state.filled, kOne);
    };
    state.getTime = [&](const mock::Launch &launch) -> float {
      if (!isMatmul(launch))
        return 0;
      return wasDense ? getDenseTime() : 100;
    };
    QuantOptError *error =
        quantOptTune(program, 0, &tuning, [](const char *text, void *self) {
          static_cast<Tuning *>(self)->report = json::parse(text).at(0);
        });
    state.onLaunch = nullptr;
    state.getTime = nullptr;
    return getMessage(error);
  }

  /// The launches of a call of the function, compiled anew.
  std::vector<mock::Launch> run(int64_t rows) const {
    QuantOptExecutable *code = nullptr;
    EXPECT_EQ(getMessage(quantOptCompile(program, 0, nullptr, &code)), "");
    // No kernel touches it.
    alignas(QUANT_OPT_WORKSPACE_ALIGNMENT) static char memory;
    std::array<int64_t, 2> shape = {rows, 512};
    std::array<QuantOptTensor, 4> arguments = {
        {{&memory, {QuantOptF16, 2, shape.data()}}}};
    QuantOptTensor prepared = {&memory,
                               quantOptGetOutputType(code, QuantOptPrepare, 0)};
    QuantOptCall call = {{arguments.data(), 4},
                         {&prepared, 1},
                         {arguments.data(), 1},
                         &memory,
                         SIZE_MAX,
                         nullptr,
                         true};
    mock::getState().launches.clear();
    EXPECT_EQ(getMessage(quantOptLaunch(code, QuantOptRun, &call)), "");
    quantOptDestroyExecutable(code);
    return mock::getState().launches;
  }

  /// Copies the records in `source` into the cache, and returns the one file.
  static fs::path addSample(const fs::path &source = INPUTS) {
    fs::copy(source / "tuning", getCache() / "tuning",
             fs::copy_options::recursive);
    fs::path file =
        *fs::directory_iterator(*fs::directory_iterator(getCache() / "tuning"));
    fs::permissions(file.parent_path(), fs::perms::owner_all);
    fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
    return file;
  }

  json getDenseTrial() { return report["launches"][0]["trials"].back(); }

  /// As both bytes of an f16, this is about 1.
  static constexpr uint8_t kOne = 0x3c;
  std::function<float()> getDenseTime = [] { return 80; };
  std::function<void(std::span<uint8_t>)> writeDense = [](auto result) {
    std::ranges::fill(result, kOne);
  };
  /// How often other plans have run after the one that decodes once.
  int turns = 0;
  /// The kernels before the first matmul prepare the weights.
  bool started = false;

  QuantOptProgram *program = nullptr;
  int64_t tunedRows = 200;
  QuantOptTuning tuning = quantOptGetDefaultTuning();
  json report;
};

TEST_F(Tuning, LaterCompilesFollowTheWinnerInItsRange) {
  EXPECT_EQ(run(200).size(), 1U);
  ASSERT_EQ(tune(), "");
  EXPECT_NEAR(report["default_us"], 100, 0.01);
  EXPECT_NEAR(report["tuned_us"], 80, 0.01);
  EXPECT_EQ(report["launches"][0]["trials"].size(), 3U);
  EXPECT_EQ(report["launches"][0]["plan"], getDenseTrial()["plan"]);
  for (auto [rows, launches] :
       {std::pair(1, 1U), {199, 2U}, {200, 2U}, {201, 1U}})
    EXPECT_EQ(run(rows).size(), launches) << rows;
  EXPECT_EQ(getMessage(quantOptClearTuning()), "");
  EXPECT_EQ(run(200).size(), 1U);
}

TEST_F(Tuning, KeepsTheDefaultWithinTheMargin) {
  tuning.margin = 0.25;
  ASSERT_EQ(tune(), "");
  EXPECT_EQ(report["tuned_us"], report["default_us"]);
  EXPECT_EQ(run(200).size(), 1U);
}

TEST_F(Tuning, KeepsTheDefaultUnlessASecondMeasurementAgrees) {
  getDenseTime = [&] { return turns < 2 ? 80 : 100; };
  ASSERT_EQ(tune(), "");
  EXPECT_NEAR(getDenseTrial()["us"], 80, 0.01);
  EXPECT_EQ(run(200).size(), 1U);
}

TEST_F(Tuning, RejectsOneWrongElement) {
  writeDense = [](std::span<uint8_t> result) {
    std::ranges::fill(result, kOne);
    result[5001] = 0;
  };
  ASSERT_EQ(tune(), "");
  EXPECT_EQ(getDenseTrial()["rejection"], "wrong result");
  EXPECT_EQ(run(200).size(), 1U);
}

TEST_F(Tuning, RejectsAnUnwrittenElement) {
  writeDense = [](std::span<uint8_t> result) {
    std::ranges::fill(result.subspan(2), kOne);
  };
  ASSERT_EQ(tune(), "");
  EXPECT_EQ(getDenseTrial()["rejection"], "wrong result");
}

TEST_F(Tuning, AcceptsOtherRounding) {
  writeDense = [](std::span<uint8_t> result) {
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = kOne + (i + 1) % 2;
  };
  ASSERT_EQ(tune(), "");
  EXPECT_EQ(getDenseTrial()["rejection"], nullptr);
}

TEST_F(Tuning, ShowsProgressAndStopsOnRequest) {
  tuning.progress = [](const char *line, void *) {
    EXPECT_STREQ(line, "[1/1] @f, 200 rows: default 100.00 us, tuned 80.00 us "
                       "(2 candidates, 0 rejected)");
    return false;
  };
  EXPECT_EQ(tune(), "tuning was stopped");
}

TEST_F(Tuning, RefusesBeforeAnyLaunch) {
  mock::getState().capturing = true;
  EXPECT_EQ(tune(),
            "cannot tune while a CUDA graph is being captured; tune first");
  mock::getState().capturing = false;
  tunedRows = 0;
  EXPECT_TRUE(tune().ends_with("rows to tune for, got 0"));
  tuning.margin = 1;
  EXPECT_EQ(tune(), "expected a margin from 0 to below 1, got 1");
  EXPECT_TRUE(mock::getState().launches.empty());
}

TEST_F(Tuning, AssemblesOnlyTheKernelsThatAreNew) {
  auto countKernels = [] {
    return std::distance(fs::directory_iterator(getCache() / "kernels"), {});
  };
  run(1);
  auto known = countKernels();
  // Without the other ranges, this one's kernel has another number.
  std::string text = "module attributes {quant_ext.only_rows = 4096} {";
  text.insert(0, kLinear.substr(0, kLinear.find("func.func")));
  text.append(kLinear.substr(kLinear.find("func.func"))).append("}");
  quantOptDestroyProgram(program);
  ASSERT_EQ(quantOptParse(text.data(), text.size(), nullptr, nullptr, &program),
            nullptr);
  EXPECT_EQ(run(4096).size(), 1U);
  EXPECT_EQ(countKernels(), known);
}

// The plans for 1, 16 and 32 rows do not parse, have too many schedules, and
// lack their prologue.
TEST_F(Tuning, FollowsThePlansThatStillApply) {
  std::map<int64_t, std::string> defaults;
  for (int64_t rows : {1, 16, 32})
    defaults[rows] = run(rows).back().kernel;
  addSample();
  EXPECT_EQ(run(8).back().kernel, "matmul_512x512_stream24");
  EXPECT_EQ(run(8).back().block[0], 5 * 32U);
  EXPECT_EQ(run(100'000).size(), 2U);
  for (const auto &[rows, kernel] : defaults)
    EXPECT_EQ(run(rows).back().kernel, kernel);
}

TEST_F(Tuning, KeepsTheRecordsOfOtherRows) {
  addSample();
  ASSERT_EQ(tune(), "");
  EXPECT_EQ(run(200).size(), 2U);
  EXPECT_EQ(run(8).back().kernel, "matmul_512x512_stream24");
}

TEST_F(Tuning, IgnoresALaterVersionAndADamagedRecord) {
  fs::path file = addSample();
  json record = json::parse(std::ifstream(file));
  record["version"] = 1000;
  std::ofstream(file) << record;
  auto getWarning = [&] {
    testing::internal::CaptureStderr();
    EXPECT_EQ(run(100'000).size(), 1U);
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(
      getWarning(),
      "warning: ignoring a tuning record: expected version 1 or earlier in '" +
          file.string() + "', got 1000\n");
  for (const std::string &text :
       {record.dump().substr(0, 100), std::string(1'000'000, '[')}) {
    std::ofstream(file) << text;
    EXPECT_EQ(getWarning(), "warning: ignoring the damaged tuning record '" +
                                file.string() + "'\n");
  }
}

TEST_F(Tuning, KnowsTheWeightsOfACachedFunction) {
  run(1);
  quantOptDestroyProgram(program);
  ASSERT_EQ(
      quantOptParse(kLinear.data(), kLinear.size(), nullptr, nullptr, &program),
      nullptr);
  size_t count = 0;
  const uint32_t *weights = quantOptGetWeightArguments(program, &count);
  EXPECT_EQ(std::vector(weights, weights + count), (std::vector{1U, 2U, 3U}));
  EXPECT_EQ(run(1).size(), 1U);
}

TEST_F(Tuning, KeepsARecordOfALaterVersion) {
  fs::path file = addSample();
  std::ofstream(file) << R"({"version": 2})";
  EXPECT_TRUE(tune().starts_with(
      "cannot write tuning records: expected version 1 or earlier"));
  EXPECT_EQ(json::parse(std::ifstream(file)), (json{{"version", 2}}));
}

// Every later release must pass this with the same file, which the tuner wrote.
TEST_F(Tuning, FollowsTheStoredRecord) {
  addSample(STORED);
  EXPECT_EQ(run(200).size(), 2U);
  EXPECT_EQ(run(201).size(), 1U);
}

TEST_F(Tuning, LeavesNoRecordAndNoObjectWhenMemoryRunsOut) {
  mock::getState().largestAllocation = 1 << 16;
  EXPECT_TRUE(tune().starts_with("cuMemAlloc_v2 failed: out of memory"));
  EXPECT_FALSE(fs::exists(getCache() / "tuning"));
}

} // namespace
