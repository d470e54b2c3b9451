//===- GuardTest.cpp - Native kernels and their fallback ------------------===//

#include "MockDriver.h"
#include "Sample.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/ModuleFormat.h"

#include <gtest/gtest.h>

#include <cstring>

using namespace quant_opt::runtime;

namespace {

constexpr int64_t kVerdicts = 40;

/// A function of one launch of `kernel`, which takes the results.
Function makeFunction(const std::string &name, uint32_t kernel,
                      uint32_t results) {
  Launch launch;
  launch.kernel = kernel;
  launch.blocks = {{{Expr::Op::Constant, 1}}};
  launch.threads = 32;
  Function function;
  function.name = name;
  for (uint32_t i = 0; i < results; ++i) {
    function.run.results.push_back({ElementType::I8, {kVerdicts}});
    launch.parameters.emplace_back(Buffer{Buffer::Kind::Result, i});
  }
  function.run.launches = {launch};
  return function;
}

Module makeGuarded() {
  Function function = makeFunction("f", 0, 1);
  function.guard = {makeFunction("f_check", 1, 2),
                    makeFunction("f_portable", 2, 1)};
  return {"sm_90a",
          {{"native", makeImage(1)},
           {"check", makeImage(2)},
           {"portable", makeImage(1)}},
          {function}};
}

struct Guarding : testing::Test {
  Guarding() { state = {}; }
  ~Guarding() override {
    state.onLaunch = nullptr;
    EXPECT_EQ(state.liveObjects, 0);
  }

  /// Has each kernel write 1 everywhere, but `last` to its very last byte.
  void setVerdict(uint8_t last) {
    state.onLaunch = [last](const mock::Launch &launch) {
      uint8_t *result = nullptr;
      for (uint64_t address : launch.parameters) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        result = reinterpret_cast<uint8_t *>(address);
        std::memset(result, 1, kVerdicts);
      }
      if (result)
        result[kVerdicts - 1] = last;
    };
  }

  /// Loads `module`, calls it twice, and lists the kernels that ran.
  std::string trace(const Module &module = makeGuarded()) {
    state.launches.clear();
    testing::internal::CaptureStderr();
    std::unique_ptr<Executable> executable = loadOnGpu(module, "", Device(0));
    warning = testing::internal::GetCapturedStderr();
    alignas(QUANT_OPT_TENSOR_ALIGNMENT) std::array<uint8_t, kVerdicts> memory{};
    QuantOptTensor result{memory.data(), {QuantOptI8, 1, &kVerdicts}};
    QuantOptCall call{};
    call.results = {&result, 1};
    executable->launch(QuantOptRun, call);
    executable->launch(QuantOptRun, call);
    std::string text;
    for (const mock::Launch &launch : state.launches)
      text += launch.kernel + ";";
    return text;
  }

  mock::State &state = mock::getState();
  std::string warning;
};

TEST_F(Guarding, AgreementSelectsTheNativeKernels) {
  setVerdict(1);
  EXPECT_EQ(trace(), "check;native;native;");
  EXPECT_EQ(warning, "");
}

TEST_F(Guarding, OneOtherByteSelectsTheFallback) {
  for (uint8_t last : {0, 2, 255}) {
    setVerdict(last);
    EXPECT_EQ(trace(), "check;portable;portable;");
    EXPECT_EQ(warning, "warning: the native FP4 kernels of @f disagree with "
                       "the portable ones on Mock GPU, which will run "
                       "instead\n");
  }
}

TEST_F(Guarding, ACheckThatWritesNothingSelectsTheFallback) {
  EXPECT_EQ(trace(), "check;portable;portable;");
  EXPECT_NE(warning, "");
}

TEST_F(Guarding, ACheckWithoutResultsSelectsTheFallback) {
  Module module = makeGuarded();
  module.kernels[1].cubin = makeImage(0);
  module.functions[0].guard[0] = makeFunction("f_check", 1, 0);
  EXPECT_EQ(trace(module), "portable;portable;");
}

TEST_F(Guarding, WaitsForTheCheckOnItsOwnStream) {
  setVerdict(1);
  trace();
  ASSERT_NE(state.launches.at(0).stream, nullptr);
  EXPECT_EQ(state.synchronized.back(), state.launches.at(0).stream);
}

TEST_F(Guarding, SurvivesTheModuleFormat) {
  Module module = deserialize(serialize(makeGuarded()));
  EXPECT_EQ(trace(module), "check;portable;portable;");
  setVerdict(1);
  EXPECT_EQ(trace(module), "check;native;native;");
}

TEST_F(Guarding, IsVerified) {
  Module module = makeGuarded();
  auto reload = [&] { deserialize(serialize(module)); };
  module.functions[0].guard[1].run.results[0].shape = {kVerdicts + 1};
  EXPECT_EQ(getError(reload), "invalid module: expected a fallback with the "
                              "arguments and results of @f");
  module.functions[0].guard[0].run.results[0].shape = {int64_t{1} << 40};
  EXPECT_EQ(getError(reload), "invalid module: expected a check with at most "
                              "268435456 bytes of results");
  module.functions[0].guard[1].run.launches[0].kernel = 3;
  EXPECT_EQ(getError(reload),
            "invalid module: expected a kernel index below 3, got 3");
  module.functions[0].guard.pop_back();
  EXPECT_EQ(getError(reload),
            "invalid module: expected a guard of 2 functions, got 1");
}

} // namespace
