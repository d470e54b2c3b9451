//===- Index.cpp - Indices as sums of terms -------------------------------===//

#include "Index.h"

#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace quant_opt;

Index Index::operator+(const Index &other) const {
  Index sum = *this;
  sum.constant += other.constant;
  for (auto [number, factor] : other.terms)
    sum.terms[number] += factor;
  std::erase_if(sum.terms, [](auto term) { return term.second == 0; });
  return sum;
}

Index Index::operator*(int64_t factor) const {
  Index product = constant * factor;
  for (auto [number, own] : terms)
    if (factor != 0)
      product.terms[number] = own * factor;
  return product;
}

int64_t Index::getAlignment(int64_t limit) const {
  for (auto [number, factor] : terms)
    limit = std::gcd(limit, factor);
  return limit;
}

void Key::add(const Index &index) {
  words.append({index.constant, std::ssize(index.terms)});
  for (auto [number, factor] : index.terms)
    words.append({number, factor});
}

void Key::add(ArrayRef<Index> indices) {
  for (const Index &index : indices)
    add(index);
}

SmallVector<Value> Indexer::recall(const Key &key,
                                   function_ref<SmallVector<Value>()> compute) {
  if (auto found = known.find(key); found != known.end())
    return found->second;
  SmallVector<Value> computed = compute();
  return known[key] = computed;
}

void Indexer::inBlock(Block *block, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  llvm::SaveAndRestore outside(known);
  b.setInsertionPointToStart(block);
  body();
}

Index Indexer::get(Value value, std::optional<int64_t> bound) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  if (bound == 1)
    return 0;
  values.insert(value);
  unsigned number = llvm::find(values, value) - values.begin();
  if (bound)
    bounds[number] = *bound;
  Index index;
  index.terms[number] = 1;
  return index;
}

Int Indexer::emit(const Index &index) {
  return {b, recall(Key(index), [&]() -> SmallVector<Value> {
               if (index.terms.empty())
                 return {Int::index(b, index.constant)};
               // The constant goes last, where it becomes an instruction's
               // offset.
               if (index.constant != 0)
                 return {emit(index + -index.constant) + index.constant};
               auto [number, factor] = *index.terms.rbegin();
               Index rest = index;
               rest.terms.erase(number);
               return {emit(rest) + Int(b, values[number]) * factor};
             }).front()};
}

std::optional<int64_t> Indexer::getMaximum(const Index &index) const {
  int64_t maximum = index.constant;
  for (auto [number, factor] : index.terms) {
    if (factor < 0 || !bounds.contains(number))
      return std::nullopt;
    maximum += factor * (bounds.at(number) - 1);
  }
  return index.constant < 0 ? std::nullopt : std::optional(maximum);
}

template <typename Op>
Index Indexer::apply(const Index &first, const Index &second,
                     std::optional<int64_t> bound) {
  Key key(Op::getOperationName().data(), first, second);
  return get(recall(key,
                    [&]() -> SmallVector<Value> {
                      Value left = emit(first);
                      return {b.createOrFold<Op>(left, emit(second))};
                    })
                 .front(),
             bound);
}

/// index = divisor * whole + unit * rest + small, where `unit` divides the
/// divisor and exceeds `small`.
struct Indexer::Parts {
  Index whole;
  Index rest;
  int64_t unit;
  int64_t small;
};

std::optional<Indexer::Parts> Indexer::takeApart(const Index &index,
                                                 int64_t divisor) const {
  if (divisor <= 0 || index.constant < 0 ||
      llvm::any_of(index.terms, [](auto term) { return term.second < 0; }))
    return std::nullopt;
  Parts parts = {index.constant / divisor, index.constant % divisor, 1, 0};
  for (auto [number, factor] : index.terms) {
    if (factor % divisor == 0)
      parts.whole.terms[number] = factor / divisor;
    else
      parts.rest.terms[number] = factor;
  }
  parts.unit = parts.rest.getAlignment(divisor);
  parts.small = parts.rest.constant % parts.unit;
  parts.rest.constant /= parts.unit;
  for (auto &[number, factor] : parts.rest.terms)
    factor /= parts.unit;
  return parts;
}

Index Indexer::divide(const Index &index, int64_t divisor) {
  std::optional<Parts> parts = takeApart(index, divisor);
  if (!parts)
    return apply<arith::DivUIOp>(index, divisor, std::nullopt);
  divisor /= parts->unit;
  std::optional<int64_t> maximum = getMaximum(parts->rest);
  if (maximum && *maximum < divisor)
    return parts->whole;
  return parts->whole +
         apply<arith::DivUIOp>(parts->rest, divisor,
                               maximum ? std::optional(*maximum / divisor + 1)
                                       : std::nullopt);
}

Index Indexer::remainder(const Index &index, int64_t divisor) {
  std::optional<Parts> parts = takeApart(index, divisor);
  if (!parts)
    return apply<arith::RemUIOp>(index, divisor, std::nullopt);
  divisor /= parts->unit;
  if (getMaximum(parts->rest).value_or(divisor) >= divisor)
    parts->rest = apply<arith::RemUIOp>(parts->rest, divisor, divisor);
  return parts->rest * parts->unit + parts->small;
}

Index Indexer::min(const Index &index, int64_t limit) {
  if (std::optional<int64_t> maximum = getMaximum(index);
      maximum && *maximum <= limit)
    return index;
  return apply<arith::MinUIOp>(
      index, limit, limit < 0 ? std::nullopt : std::optional(limit + 1));
}

Index Indexer::multiply(const Index &first, const Index &second) {
  if (first.terms.empty() || second.terms.empty())
    return first.terms.empty() ? second * first.constant
                               : first * second.constant;
  return apply<arith::MulIOp>(first, second, std::nullopt);
}

Int Indexer::isBelow(const Index &index, const Index &limit) {
  if (std::optional<int64_t> maximum = getMaximum(index);
      maximum && limit.terms.empty() && *maximum < limit.constant)
    return Int::constant(b, b.getI1Type(), 1);
  Int left = emit(index);
  return left < Value(emit(limit));
}

SmallVector<Index> Indexer::split(Index index, ArrayRef<Index> sizes) {
  SmallVector<Index> digits(sizes.size());
  for (size_t i = sizes.size(); i > 1; --i) {
    const Index &size = sizes[i - 1];
    bool isStatic = size.terms.empty();
    digits[i - 1] = isStatic ? remainder(index, size.constant)
                             : apply<arith::RemUIOp>(index, size, std::nullopt);
    index = isStatic ? divide(index, size.constant)
                     : apply<arith::DivUIOp>(index, size, std::nullopt);
  }
  if (!digits.empty())
    digits.front() = index;
  return digits;
}

Index Indexer::evaluate(AffineExpr expr, ArrayRef<Index> point) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return point[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  Index left = evaluate(cast<AffineBinaryOpExpr>(expr).getLHS(), point);
  Index right = evaluate(cast<AffineBinaryOpExpr>(expr).getRHS(), point);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return left + right;
  case AffineExprKind::Mul:
    return multiply(left, right);
  case AffineExprKind::Mod:
    return split(left, {0, right}).back();
  case AffineExprKind::CeilDiv:
    return split(left + right + -1, {0, right}).front();
  default:
    return split(left, {0, right}).front();
  }
}
