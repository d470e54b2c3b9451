//===- Sample.h - A module that uses every feature --------------*- C++ -*-===//

#ifndef QUANT_OPT_TEST_RUNTIME_SAMPLE_H
#define QUANT_OPT_TEST_RUNTIME_SAMPLE_H

#include "quant-opt/Runtime/Error.h"
#include "quant-opt/Runtime/Module.h"

namespace quant_opt::runtime {

/// What the mock driver loads as a kernel of that many parameters.
inline std::vector<uint8_t> makeImage(uint8_t parameters) {
  return {parameters, 0};
}

inline Expr makeRowsExpr(Expr::Op op, int64_t operand) {
  return {{{Expr::Op::Rows}, {Expr::Op::Constant, operand}, {op}}};
}

/// `f(x: ?x64xf16, words: 8x32xi32, residual: ?x32xf16) -> ?x32xf16`. It
/// repacks the words, runs `few` up to 16 rows and `many` above, and then
/// `add`.
inline Module makeSample() {
  using Kind = Buffer::Kind;
  TensorType x{ElementType::F16, {kRows, 64}}, y{ElementType::F16, {kRows, 32}};
  TensorType words{ElementType::I32, {8, 32}}, records{ElementType::I32, {256}};
  Expr rows{{{Expr::Op::Rows}}};
  auto constant = [](int64_t value) {
    return Expr{{{Expr::Op::Constant, value}}};
  };

  Launch repack{
      .kernel = 0,
      .blocks = constant(2),
      .threads = 128,
      .parameters = {Buffer{Kind::Input, 0}, Buffer{Kind::Result, 0}}};
  Launch few{.kernel = 1,
             .maxRows = 16,
             .blocks = constant(132),
             .threads = 288,
             .cluster = 2,
             .sharedBytes = 100000,
             .overlaps = true,
             .parameters = {Buffer{Kind::Input, 0}, Buffer{Kind::Input, 2},
                            Buffer{Kind::Temporary, 1}, rows}};
  TensorMap map{Buffer{Kind::Input, 0},
                ElementType::F16,
                {constant(64), rows},
                {128},
                {64, 32},
                true};
  Launch many{.kernel = 2,
              .minRows = 17,
              .blocks = makeRowsExpr(Expr::Op::CeilDiv, 32),
              .threads = 384,
              .overlaps = true,
              .parameters = {map, Buffer{Kind::Temporary, 0},
                             Buffer{Kind::Temporary, 1}}};
  Launch add{.kernel = 3,
             .blocks = makeRowsExpr(Expr::Op::Sub, 1),
             .threads = 32,
             .overlaps = true,
             .parameters = {Buffer{Kind::Operand, 0}, Buffer{Kind::Input, 1},
                            Buffer{Kind::Constant, 0},
                            Buffer{Kind::Result, 0}}};

  Plan prepare{{words}, {records}, {}, {}, {repack}};
  Plan run{{x, y, records},
           {y},
           {{ElementType::F32, {kRows, 33}}, y},
           {{1, 2, 3}},
           {few, many, add},
           {{0, 2, {}}, {2, 1, {{Kind::Temporary, 1}}}}};
  return {"sm_90a",
          {{"repack", makeImage(2)},
           {"few", makeImage(4)},
           {"many", makeImage(3)},
           {"add", makeImage(4)}},
          {{"f", {x, words, y}, {1}, prepare, {0, 2}, run}}};
}

/// The sample as its own fallback, behind a check that launches nothing.
inline Module makeGuardedSample() {
  Module module = makeSample();
  Function check;
  check.run.results = {{ElementType::I8, {0}}};
  module.functions[0].guard = {check, module.functions[0]};
  return module;
}

/// The message of the Error that `action` throws.
template <typename Action>
std::string getError(Action action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

} // namespace quant_opt::runtime

#endif // QUANT_OPT_TEST_RUNTIME_SAMPLE_H
