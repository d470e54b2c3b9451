//===- CApiTest.cpp - The C API -------------------------------------------===//

#include "MockDriver.h"
#include "Sample.h"
#include "quant-opt-c/QuantOpt.h"
#include "quant-opt/Runtime/ModuleFormat.h"

using namespace quant_opt::runtime;

static void expectError(QuantOptError *error, QuantOptErrorKind kind,
                        const std::string &start) {
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(quantOptGetErrorKind(error), kind);
  EXPECT_EQ(std::string(quantOptGetErrorMessage(error)).substr(0, start.size()),
            start);
  quantOptDestroyError(error);
}

TEST(CApi, RunsOnTheCpu) {
  std::string ir = R"(
    func.func @square(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = linalg.square ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    })";
  QuantOptProgram *program = nullptr;
  QuantOptExecutable *executable = nullptr;
  ASSERT_EQ(quantOptParse(ir.data(), ir.size(), nullptr, nullptr, &program),
            nullptr);
  ASSERT_EQ(quantOptCompile(program, QUANT_OPT_CPU, nullptr, &executable),
            nullptr);
  quantOptDestroyProgram(program);

  int64_t rows = 4;
  alignas(16) std::array<float, 4> x = {1, -2, 3, 4}, y = {};
  QuantOptTensor argument{x.data(), {QuantOptF32, 1, &rows}},
      result{y.data(), argument.type};
  QuantOptCall call{};
  call.arguments = {&argument, 1};
  expectError(quantOptLaunch(executable, QuantOptRun, &call),
              QuantOptErrorArgument, "expected 1 result, got 0");
  call.results = {&result, 1};
  EXPECT_EQ(quantOptLaunch(executable, QuantOptRun, &call), nullptr);
  EXPECT_EQ(y, (std::array<float, 4>{1, 4, 9, 16}));
  quantOptDestroyExecutable(executable);
}

TEST(CApi, LoadsAModule) {
  std::vector<uint8_t> bytes = serialize(makeSample());
  QuantOptExecutable *executable = nullptr;
  expectError(quantOptLoad(bytes.data(), bytes.size() - 1, "f", 0, &executable),
              QuantOptErrorModule, "damaged module");
  expectError(quantOptLoad(bytes.data(), bytes.size(), "f", 2, &executable),
              QuantOptErrorDevice, "expected a GPU number below 2");
  ASSERT_EQ(quantOptLoad(bytes.data(), bytes.size(), "f", 0, &executable),
            nullptr);
  EXPECT_EQ(quantOptCountArguments(executable), 3U);
  EXPECT_EQ(quantOptGetArgumentType(executable, 0).shape[0], QUANT_OPT_ROWS);
  EXPECT_EQ(quantOptGetArgumentType(executable, 3).shape, nullptr);
  EXPECT_EQ(quantOptGetOutputType(executable, QuantOptPrepare, 0).shape[0],
            256);
  EXPECT_TRUE(quantOptReadsArgument(executable, QuantOptPrepare, 1));
  EXPECT_FALSE(quantOptReadsArgument(executable, QuantOptRun, 1));
  quantOptDestroyExecutable(executable);
  EXPECT_EQ(mock::getState().liveObjects, 0);
}

TEST(CApi, ReturnsErrors) {
  QuantOptProgram *program = nullptr;
  expectError(quantOptParse("nonsense", 8, "a.mlir", nullptr, &program),
              QuantOptErrorCompile, "a.mlir:1:1: error: ");
  expectError(quantOptParse(nullptr, 0, nullptr, nullptr, &program),
              QuantOptErrorArgument, "expected a pointer for `ir`, got null");
  expectError(quantOptLaunch(nullptr, QuantOptRun, nullptr),
              QuantOptErrorArgument,
              "expected a pointer for `executable`, got null");
}
