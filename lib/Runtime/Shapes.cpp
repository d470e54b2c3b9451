//===- Shapes.cpp - Sizes that depend on the row count --------------------===//

#include "quant-opt/Runtime/Shapes.h"
#include "quant-opt/Runtime/Error.h"

#include <algorithm>

namespace quant_opt::runtime {
namespace {

struct ElementFacts {
  ElementType type;
  QuantOptElementType exported;
  const char *name;
  size_t bytes;
};

constexpr std::array<ElementFacts, 11> kElements = {{
    {ElementType::F16, QuantOptF16, "f16", 2},
    {ElementType::BF16, QuantOptBF16, "bf16", 2},
    {ElementType::F32, QuantOptF32, "f32", 4},
    {ElementType::F64, QuantOptF64, "f64", 8},
    {ElementType::I8, QuantOptI8, "i8", 1},
    {ElementType::I16, QuantOptI16, "i16", 2},
    {ElementType::I32, QuantOptI32, "i32", 4},
    {ElementType::I64, QuantOptI64, "i64", 8},
    {ElementType::U8, QuantOptU8, "ui8", 1},
    {ElementType::F8E4M3FN, QuantOptF8E4M3FN, "f8E4M3FN", 1},
    {ElementType::F8E8M0FNU, QuantOptF8E8M0FNU, "f8E8M0FNU", 1},
}};

static_assert(kRows == QUANT_OPT_ROWS);
static_assert(std::ranges::all_of(kElements, [](const ElementFacts &facts) {
  return &facts == &kElements[static_cast<size_t>(facts.type)] &&
         &facts == &kElements[facts.exported];
}));

/// Replaces `lhs` by `lhs op rhs`, and tells whether that is defined.
bool apply(Expr::Op op, int64_t &lhs, int64_t rhs) {
  switch (op) {
  case Expr::Op::Add:
    return !__builtin_add_overflow(lhs, rhs, &lhs);
  case Expr::Op::Sub:
    return !__builtin_sub_overflow(lhs, rhs, &lhs);
  case Expr::Op::Mul:
    return !__builtin_mul_overflow(lhs, rhs, &lhs);
  case Expr::Op::CeilDiv:
    if (rhs <= 0)
      return false;
    lhs = lhs / rhs + (lhs % rhs > 0 ? 1 : 0);
    return true;
  case Expr::Op::Min:
    lhs = std::min(lhs, rhs);
    return true;
  case Expr::Op::Max:
    lhs = std::max(lhs, rhs);
    return true;
  default:
    return false;
  }
}

} // namespace

size_t getByteSize(ElementType element) {
  return kElements[static_cast<size_t>(element)].bytes;
}

size_t getByteSize(const TensorType &type, int64_t rows) {
  auto bytes = static_cast<int64_t>(getByteSize(type.element));
  for (int64_t size : type.shape)
    if (__builtin_mul_overflow(bytes, quantOptResolveSize(size, rows), &bytes))
      throw Error(QuantOptErrorArgument, "the size of ",
                  getView(withRows(type, rows)), " overflows 63 bits");
  return bytes;
}

bool isDynamic(const TensorType &type) {
  return std::ranges::any_of(type.shape, [](int64_t size) { return size < 0; });
}

TensorType withRows(TensorType type, int64_t rows) {
  for (int64_t &size : type.shape)
    size = quantOptResolveSize(size, rows);
  return type;
}

QuantOptType getView(const TensorType &type) {
  return {kElements[static_cast<size_t>(type.element)].exported,
          type.shape.size(), type.shape.data()};
}

int64_t evaluate(const Expr &expr, int64_t rows) {
  std::array<int64_t, kMaxExprDepth> stack;
  size_t depth = 0;
  for (const Expr::Term &term : expr.terms) {
    if (term.op == Expr::Op::Constant || term.op == Expr::Op::Rows) {
      stack[depth++] = term.op == Expr::Op::Rows ? rows : term.constant;
      continue;
    }
    --depth;
    if (!apply(term.op, stack[depth - 1], stack[depth]))
      throw Error(QuantOptErrorModule, "a launch size is undefined for ", rows,
                  " rows");
  }
  return stack[0];
}

} // namespace quant_opt::runtime

std::ostream &operator<<(std::ostream &os, const QuantOptType &type) {
  using namespace quant_opt::runtime;
  os << "tensor<";
  for (size_t i = 0; i < type.rank; ++i)
    os << (type.shape[i] < 0 ? "?" : std::to_string(type.shape[i])) << 'x';
  auto element = static_cast<size_t>(type.element);
  return os << (element < kElements.size() ? kElements[element].name
                                           : "unknown")
            << '>';
}
