//===- Module.h - What the compiler hands to the runtime --------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_MODULE_H
#define QUANT_OPT_RUNTIME_MODULE_H

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace quant_opt::runtime {

enum class ElementType : uint8_t {
  F16,
  BF16,
  F32,
  F64,
  I8,
  I16,
  I32,
  I64,
  U8,
  F8E4M3FN,
  F8E8M0FNU
};

/// Stands in a shape for the row count, which all dynamic dimensions of a
/// function share. Outside arguments, `d * kRows` is that count over `d`,
/// rounded up.
inline constexpr int64_t kRows = -1;

/// A contiguous row-major tensor.
struct TensorType {
  ElementType element = ElementType::F16;
  std::vector<int64_t> shape;
};

/// An integer that depends on the row count, as a postfix program.
struct Expr {
  enum class Op : uint8_t { Constant, Rows, Add, Sub, Mul, CeilDiv, Min, Max };
  struct Term {
    Op op = Op::Constant;
    int64_t constant = 0;
  };
  std::vector<Term> terms;
};

/// Memory that a launch reads or writes: an entry of one of a plan's lists,
/// the launch's own part of a trace, or an operand of the step that runs it.
struct Buffer {
  enum class Kind : uint8_t {
    Input,
    Result,
    Temporary,
    Constant,
    Trace,
    Operand
  };
  Kind kind = Kind::Input;
  uint32_t index = 0;
};

/// A tiled TMA descriptor, passed by value. Dimensions go innermost first, and
/// elements out of bounds read as zero.
struct TensorMap {
  Buffer buffer;
  ElementType element = ElementType::F16;
  std::vector<Expr> sizes;
  /// In bytes, for each dimension but the innermost.
  std::vector<int64_t> strides;
  std::vector<uint32_t> box;
  bool swizzle128 = false;
};

/// A kernel's parameter: a pointer, a 64-bit integer or a descriptor.
using Parameter = std::variant<Buffer, Expr, TensorMap>;

struct Launch {
  /// Indexes the module's kernels.
  uint32_t kernel = 0;
  /// The launch happens for these row counts only, and if it has any blocks.
  int64_t minRows = 0;
  int64_t maxRows = std::numeric_limits<int64_t>::max();
  Expr blocks;
  uint32_t threads = 0;
  uint32_t cluster = 1;
  uint32_t sharedBytes = 0;
  /// The kernel itself waits for its predecessor in the stream, so it may start
  /// early. Before that wait it reads nothing but prepared weights.
  bool overlaps = false;
  std::vector<Parameter> parameters;
};

/// A run of a plan's launches. Equal layers share one, with other operands.
struct Step {
  uint32_t first = 0;
  uint32_t count = 0;
  std::vector<Buffer> operands;
};

/// Launches in stream order, and the memory that they use.
struct Plan {
  std::vector<TensorType> inputs;
  std::vector<TensorType> results;
  /// Carved from the caller's workspace.
  std::vector<TensorType> temporaries;
  /// Uploaded when the module is loaded.
  std::vector<std::vector<uint8_t>> constants;
  std::vector<Launch> launches;
  /// What runs, in order. Without steps, each launch runs once.
  std::vector<Step> steps = {};
};

/// A function of the source, split into what runs once for a set of weights
/// and what runs on every call.
struct Function {
  std::string name;
  /// The arguments as the source declares them.
  std::vector<TensorType> arguments;
  /// Which of them `prepare` takes. Its results are the prepared weights.
  std::vector<uint32_t> weightArguments;
  std::optional<Plan> prepare;
  /// Which of them `run` takes; the prepared weights follow these.
  std::vector<uint32_t> callArguments;
  Plan run;

  /// Empty, or a check and a fallback. If the check's results are not all 1 on
  /// a device, the fallback runs there in this function's place.
  std::vector<Function> guard = {};
};

struct Kernel {
  /// The entry point's symbol.
  std::string name;
  std::vector<uint8_t> cubin;
};

struct Module {
  /// The chip, such as `sm_90a`.
  std::string target;
  std::vector<Kernel> kernels;
  std::vector<Function> functions;
};

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_MODULE_H
