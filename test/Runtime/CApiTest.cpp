//===- CApiTest.cpp - The C API -------------------------------------------===//

#include "MockDriver.h"
#include "Sample.h"
#include "quant-opt-c/QuantOpt.h"
#include "quant-opt/Runtime/ModuleFormat.h"

#include <gtest/gtest.h>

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

TEST(CApi, TakesNullObjects) {
  size_t count = 1;
  EXPECT_EQ(quantOptGetWeightArguments(nullptr, &count), nullptr);
  EXPECT_EQ(count, 0U);
  EXPECT_EQ(quantOptCountArguments(nullptr), 0U);
  EXPECT_EQ(quantOptCountOutputs(nullptr, QuantOptRun), 0U);
  EXPECT_EQ(quantOptGetArgumentType(nullptr, 0).rank, 0U);
  EXPECT_EQ(quantOptGetOutputType(nullptr, QuantOptRun, 0).rank, 0U);
  EXPECT_FALSE(quantOptReadsArgument(nullptr, QuantOptRun, 0));
  EXPECT_EQ(quantOptGetBufferData(nullptr), nullptr);
  EXPECT_STREQ(quantOptGetErrorMessage(nullptr), "");
  expectError(quantOptReadBuffer(nullptr, &count), QuantOptErrorArgument,
              "expected a pointer for `buffer`");
  expectError(quantOptGetByteSize({QuantOptF16, 2, nullptr}, 1, &count),
              QuantOptErrorArgument, "expected a pointer for `shape`");
}

TEST(CApi, BuffersKeepTheirContents) {
  for (int device : {QUANT_OPT_CPU, 0}) {
    std::array<int, 3> in = {1, 2, 3}, out = {};
    QuantOptBuffer *buffer = nullptr;
    ASSERT_EQ(quantOptCreateBuffer(device, sizeof(in), in.data(), &buffer),
              nullptr);
    EXPECT_EQ(quantOptReadBuffer(buffer, out.data()), nullptr);
    EXPECT_EQ(out, in);
    quantOptDestroyBuffer(buffer);
  }
  EXPECT_EQ(mock::getState().liveObjects, 0);
  QuantOptBuffer *buffer = nullptr;
  expectError(
      quantOptCreateBuffer(QUANT_OPT_CPU, size_t{1} << 60, nullptr, &buffer),
      QuantOptErrorSystem, "out of memory");
}

namespace {
/// A function @f from and to `!t`, four integers, that is parsed as f.mlir.
class Snippet {
public:
  explicit Snippet(const std::string &body) {
    std::string ir = "!t = tensor<4xi32>\nfunc.func @f(%x: !t) -> !t {\n" +
                     body + "\nreturn %y : !t }";
    EXPECT_EQ(quantOptParse(ir.data(), ir.size(), "f.mlir", nullptr, &program),
              nullptr);
  }
  Snippet(const Snippet &) = delete;
  ~Snippet() {
    quantOptDestroyExecutable(executable);
    quantOptDestroyProgram(program);
  }

  /// `body`, on line 4, makes each element `%b` of an element `%a`.
  static std::string map(const std::string &body) {
    return "%y = linalg.map ins(%x : !t) outs(%x : !t) (%a: i32, %o: i32) {\n" +
           body + "\nlinalg.yield %b : i32 }";
  }

  QuantOptError *compileForCpu() {
    return quantOptCompile(program, QUANT_OPT_CPU, nullptr, &executable);
  }

  QuantOptError *compileModule(const char *target, QuantOptWriteBytes write) {
    return quantOptCompileModule(program, target, 0, write, nullptr);
  }

  /// Fills the argument with `value`.
  QuantOptError *run(int32_t value) {
    alignas(16) std::array<int32_t, 4> x = {value, value, value, value};
    QuantOptTensor argument{x.data(), quantOptGetArgumentType(executable, 0)},
        result{y.data(), argument.type};
    QuantOptCall call{};
    call.arguments = {&argument, 1};
    call.results = {&result, 1};
    return quantOptLaunch(executable, QuantOptRun, &call);
  }

  alignas(16) std::array<int32_t, 4> y = {};

private:
  QuantOptProgram *program = nullptr;
  QuantOptExecutable *executable = nullptr;
};
} // namespace

TEST(CApi, SurvivesBadDataOnTheCpu) {
  struct Case {
    const char *body;
    int32_t bad;
    const char *message;
    int32_t resultOfTwo;
  };
  const char *divide =
      "%c = arith.constant -2147483648 : i32 %b = arith.divsi %c, %a : i32";
  for (Case test :
       {Case{divide, 0, "f.mlir:4:44: integer division by zero", -(1 << 30)},
        {divide, -1, "f.mlir:4:44: integer division overflows", -(1 << 30)},
        {"%i = arith.index_cast %a : i32 to index %b = tensor.extract %x[%i] : "
         "!t",
         1 << 30, "f.mlir:4:46: index out of bounds", 2},
        {"%c = arith.constant 7 : i32 %ok = arith.cmpi ne, %a, %c : i32 "
         "cf.assert %ok, \"seven\" %b = arith.muli %a, %c : i32",
         7, "seven", 14}}) {
    Snippet snippet(Snippet::map(test.body));
    ASSERT_EQ(snippet.compileForCpu(), nullptr);
    expectError(snippet.run(test.bad), QuantOptErrorArgument, test.message);
    EXPECT_EQ(snippet.run(2), nullptr);
    EXPECT_EQ(snippet.y[3], test.resultOfTwo);
  }
}

TEST(CApi, SurvivesATemporaryThatDoesNotFit) {
  Snippet snippet(R"(
    %e = tensor.empty() : tensor<4x100000000000000000xi32>
    %b = linalg.broadcast ins(%x : !t) outs(%e : tensor<4x100000000000000000xi32>) dimensions = [1]
    %y = linalg.reduce {arith.muli} ins(%b : tensor<4x100000000000000000xi32>) outs(%x : !t) dimensions = [1])");
  ASSERT_EQ(snippet.compileForCpu(), nullptr);
  expectError(snippet.run(1), QuantOptErrorSystem, "out of memory");
}

TEST(CApi, SurvivesWhatLLVMCannotCompile) {
  Snippet wide(Snippet::map("%w = arith.sitofp %a : i32 to f128 %s = math.sqrt "
                            "%w : f128 %b = arith.fptosi %s : f128 to i32"));
  for (int attempt = 0; attempt < 2; ++attempt)
    expectError(
        wide.compileModule("sm_90a", [](const void *, size_t, void *) {}),
        QuantOptErrorCompile,
        "f.mlir:3:6: error: cannot generate code for the GPU");
  expectError(
      Snippet(
          Snippet::map(R"(%b = llvm.inline_asm "bogus $0", "=r" : () -> i32)"))
          .compileForCpu(),
      QuantOptErrorCompile,
      "f.mlir:4:6: error: 'llvm.inline_asm' op is not supported");
}

TEST(CApi, SurvivesEndlessNesting) {
  expectError(
      Snippet("%r = call @f(%x) : (!t) -> !t %y = arith.addi %r, %x : !t")
          .compileForCpu(),
      QuantOptErrorCompile,
      "f.mlir:2:1: error: expected a function that does not call itself");

  std::string brackets(100000, '[');
  std::string ir = "\n#deep = " + brackets;
  QuantOptProgram *program = nullptr;
  expectError(quantOptParse(ir.data(), ir.size(), "f.mlir", nullptr, &program),
              QuantOptErrorCompile,
              "f.mlir:2: error: expected brackets nested at most 256 deep");
  // Strings and comments may hold any number.
  Snippet quoted("%y = arith.addi %x, %x {a = \"\\\"" + brackets +
                 "\"} : !t //" + brackets);
}

TEST(CApi, CompilesAModuleWithoutAGpu) {
  Snippet snippet("%y = arith.addi %x, %x : !t");
  EXPECT_EQ(
      snippet.compileModule(
          "sm_80",
          [](const void *bytes, size_t size, void *) {
            EXPECT_EQ(
                deserialize({static_cast<const uint8_t *>(bytes), size}).target,
                "sm_80");
          }),
      nullptr);
  expectError(
      snippet.compileModule("sm_1", [](const void *, size_t, void *) {}),
      QuantOptErrorCompile, "f.mlir:0:0: error: ");
  expectError(snippet.compileModule(
                  "sm_80", [](const void *, size_t, void *) { throw 1; }),
              QuantOptErrorSystem, "a callback threw an exception");
}
