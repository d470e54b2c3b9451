//===- ModuleFormatTest.cpp - Modules as bytes ----------------------------===//

#include "quant-opt/Runtime/ModuleFormat.h"
#include "Sample.h"
#include "quant-opt/Runtime/Shapes.h"

#include <gtest/gtest.h>
#include <zlib.h>

#include <cstring>
#include <functional>

using namespace quant_opt::runtime;
using Op = Expr::Op;

TEST(ModuleFormat, RoundTrips) {
  std::vector<uint8_t> bytes = serialize(makeSample());
  Module module = deserialize(bytes);
  EXPECT_EQ(serialize(module), bytes);
  EXPECT_EQ(module.kernels.at(2).cubin, makeImage(3));
  const Launch &many = module.functions.at(0).run.launches.at(1);
  EXPECT_EQ(many.maxRows, std::numeric_limits<int64_t>::max());
  EXPECT_TRUE(std::get<TensorMap>(many.parameters.at(0)).swizzle128);
}

TEST(ModuleFormat, KeepsTheAbsenceOfPrepare) {
  Module module{"sm_90a", {}, {Function{}}};
  EXPECT_FALSE(deserialize(serialize(module)).functions.at(0).prepare);
}

TEST(ModuleFormat, RejectsEveryTruncationAndChangedByte) {
  std::vector<uint8_t> bytes = serialize(makeSample());
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_THROW(deserialize(std::span(bytes).first(i)), Error);
    bytes[i] ^= 0x10;
    EXPECT_THROW(deserialize(bytes), Error);
    bytes[i] ^= 0x10;
  }
}

TEST(ModuleFormat, NamesAnotherVersion) {
  std::vector<uint8_t> bytes = serialize(makeSample());
  bytes[8] = 200;
  EXPECT_EQ(getError([&] { deserialize(bytes); }),
            "expected a module of version 1 or earlier, got 200: update "
            "quant-opt, or compile the module again");
}

/// What a file of one blob is refused with, although its checksum is right.
static std::string refuse(const std::string &blob, int64_t missing = 0) {
  std::vector<uint8_t> bytes = serialize(Module());
  uint64_t length = blob.size() + missing;
  bytes.resize(24);
  std::memcpy(&bytes[16], &length, 8);
  bytes.insert(bytes.end(), blob.begin(), blob.end());
  uint32_t checksum = crc32_z(0, &bytes[16], bytes.size() - 16);
  std::memcpy(&bytes[12], &checksum, 4);
  return getError([&] { deserialize(bytes); });
}

TEST(ModuleFormat, RejectsWhatTheChecksumLetsThrough) {
  std::string empty = R"({"target": "", "kernels": [], "functions": []})";
  EXPECT_EQ(refuse(empty), "no error");
  EXPECT_EQ(refuse(empty, 1000),
            "invalid module: expected 1046 more bytes, got 46");
  EXPECT_EQ(refuse(empty + "  ", -2),
            "invalid module: expected its end, got 2 more bytes");
  for (const std::string &blob :
       {std::string(200'000, '[') + std::string(200'000, ']'), {"[1e300]"}})
    EXPECT_EQ(refuse(blob),
              "invalid module: expected whole numbers, nested at most 16 deep");
}

TEST(ModuleFormat, RejectsUnsoundPlans) {
  auto expect = [](const std::function<void(Function &, Launch &)> &damage,
                   const std::string &message) {
    Module module = makeSample();
    damage(module.functions[0], module.functions[0].run.launches[1]);
    EXPECT_EQ(getError([&] { deserialize(serialize(module)); }),
              "invalid module: " + message);
  };
  expect([](Function &, Launch &l) { l.kernel = 4; },
         "expected a kernel index below 4, got 4");
  expect([](Function &,
            Launch &l) { l.parameters[1] = Buffer{Buffer::Kind::Result, 1}; },
         "expected a buffer index below 1, got 1");
  expect([](Function &, Launch &l) { l.blocks.terms.pop_back(); },
         "expected an expression with 1 value, got 2");
  expect([](Function &, Launch &l) { l.blocks.terms.push_back({Op::Add}); },
         "expected 2 operands in an expression, got 1");
  expect([](Function &, Launch &l) { l.blocks.terms.assign(40, {Op::Rows}); },
         "expected an expression depth below 32, got 32");
  expect(
      [](Function &, Launch &l) {
        std::get<TensorMap>(l.parameters[0]).strides.clear();
      },
      "expected a tensor map with 2 box sizes and 1 strides, got 2 and 0");
  expect([](Function &f, Launch &) { f.run.steps[1].count = ~0U; },
         "expected 0 to 3 launches up to a step's end, got 4294967297");
  expect(
      [](Function &f, Launch &l) {
        f.run.launches.resize(300, Launch(l));
        f.run.steps.assign(4000, {0, 300, {}});
      },
      "expected 0 to 1048576 launches in all steps, got 1048800");
  expect([](Function &f, Launch &) { f.run.steps.clear(); },
         "expected an operand index below 0, got 0");
  expect([](Function &f, Launch &) { f.run.steps[1].operands[0].index = 2; },
         "expected a buffer index below 2, got 2");
  expect(
      [](Function &f, Launch &) {
        f.run.steps[1].operands[0].kind = Buffer::Kind::Operand;
      },
      "expected an operand's kind below 4, got 5");
  expect([](Function &, Launch &l) { l.threads = 1025; },
         "expected 1 to 1024 threads, got 1025");
  expect([](Function &, Launch &l) { l.cluster = 17; },
         "expected 1 to 16 blocks in a cluster, got 17");
  expect([](Function &, Launch &l) { l.sharedBytes = 1U << 31; },
         "expected 0 to 1048576 bytes of shared memory, got 2147483648");
  expect([](Function &, Launch &l) { l.parameters.resize(513); },
         "expected 0 to 512 parameters, got 513");
  expect([](Function &,
            Launch &l) { std::get<TensorMap>(l.parameters[0]).box[0] = 0; },
         "expected 1 to 256 elements along a box, got 0");
  expect([](Function &f, Launch &) { f.run.results[0].shape.assign(65, 1); },
         "expected 0 to 64 dimensions, got 65");
  expect(
      [](Function &f, Launch &) {
        f.run.temporaries[0].shape = {0, 1 << 30, 1 << 30};
      },
      "expected at most 2^60 bytes, got tensor<0x1073741824x1073741824xf32>");
  expect([](Function &f, Launch &) { f.callArguments[0] = 3; },
         "expected an argument index below 3, got 3");
  expect([](Function &f, Launch &) { f.prepare.reset(); },
         "expected a plan with 2 inputs, got 3");
  expect(
      [](Function &f, Launch &) { f.run.inputs[2].shape = {512}; },
      "expected a plan's input 2 to be tensor<256xi32>, got tensor<512xi32>");
}

TEST(Shapes, RoundAFractionOfTheRowsUp) {
  TensorType tiles{ElementType::F16, {3, 128 * kRows}};
  EXPECT_TRUE(isDynamic(tiles));
  for (auto [rows, count] : {std::pair(0, 0), {1, 1}, {128, 1}, {129, 2}}) {
    EXPECT_EQ(withRows(tiles, rows).shape, (std::vector<int64_t>{3, count}));
    EXPECT_EQ(getByteSize(tiles, rows), 6U * count);
  }
}

TEST(ModuleFormat, KeepsFractionsOfTheRowsOutsideArguments) {
  Module module = makeSample();
  module.functions[0].run.results[0].shape[0] = 4 * kRows;
  EXPECT_EQ(deserialize(serialize(module)).functions[0].run.results[0].shape[0],
            4 * kRows);
  module.functions[0].arguments[0].shape[0] = 4 * kRows;
  EXPECT_EQ(getError([&] { deserialize(serialize(module)); }),
            "invalid module: expected a dimension of 0 or more, got -4");
}

TEST(Expr, Evaluates) {
  EXPECT_EQ(evaluate(makeRowsExpr(Op::Add, 4), 9), 13);
  EXPECT_EQ(evaluate(makeRowsExpr(Op::Sub, 4), 9), 5);
  EXPECT_EQ(evaluate(makeRowsExpr(Op::Mul, 4), 9), 36);
  EXPECT_EQ(evaluate(makeRowsExpr(Op::CeilDiv, 4), 9), 3);
  EXPECT_EQ(evaluate(makeRowsExpr(Op::CeilDiv, 4), 8), 2);
  EXPECT_EQ(evaluate(makeRowsExpr(Op::Min, 4), 9), 4);
  EXPECT_EQ(evaluate(makeRowsExpr(Op::Max, 4), 9), 9);
  EXPECT_THROW(evaluate(makeRowsExpr(Op::CeilDiv, 0), 9), Error);
  EXPECT_THROW(evaluate(makeRowsExpr(Op::Mul, int64_t{1} << 62), 9), Error);
}
