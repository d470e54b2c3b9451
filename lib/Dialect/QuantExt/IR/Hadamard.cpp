//===- Hadamard.cpp - Hadamard matrices of rotated checkpoints ------------===//

#include "quant-opt/Dialect/QuantExt/IR/Hadamard.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstdlib>
#include <functional>
#include <string_view>

namespace quant_opt {
namespace {

/// A matrix, as its entry at a row and a column.
using Matrix = std::function<int(int64_t, int64_t)>;

/// The first rows of four symmetric circulants, each up to its middle.
struct WilliamsonRows {
  int64_t order;
  std::array<std::string_view, 4> halves;
};

} // namespace

static constexpr std::array kFactors = {172, 156, 140, 108, 60, 52,
                                        36,  28,  40,  20,  12, 1};

static constexpr std::array<WilliamsonRows, 3> kWilliamsonRows = {{
    {52, {"+-+--++", "+---+++", "++-+--+", "+----+-"}},
    {156,
     {"+++--+-+-----+--++--", "++++---+--++----+-+-", "+++--++-+---+-+--+--",
      "+---++-+-+-----+++-+"}},
    {172,
     {"+---++--++++-+-+++-++-", "++-++++++----+-+--++-+",
      "+++-+-++--+-+-++++-+--", "++---++++-+--+--++----"}},
}};

/// 0 if `prime` divides `value`, else 1 for a square modulo `prime`, else -1.
static int getLegendreSymbol(int64_t value, int64_t prime) {
  if (value % prime == 0)
    return 0;
  for (int64_t root = 1; root <= prime / 2; ++root)
    if ((root * root - value) % prime == 0)
      return 1;
  return -1;
}

/// Paley's conference matrix C, of order `prime + 1`. It is skew if `prime` is
/// 3 modulo 4, and else symmetric.
static int getConferenceEntry(int64_t prime, int64_t i, int64_t j) {
  if (i == j)
    return 0;
  if (j == 0)
    return 1;
  return getLegendreSymbol(i == 0 ? -1 : i - j, prime);
}

/// C + I, for a prime that is 3 modulo 4.
static Matrix getFirstPaley(int64_t prime) {
  return [=](int64_t i, int64_t j) {
    return i == j ? 1 : getConferenceEntry(prime, i, j);
  };
}

/// For a prime that is 1 modulo 4:
///
///   C + I    C - I
///   C - I   -C - I
static Matrix getSecondPaley(int64_t prime) {
  return [=, n = prime + 1](int64_t i, int64_t j) {
    if (i % n == j % n)
      return i < n && j < n ? 1 : -1;
    return (i >= n && j >= n ? -1 : 1) *
           getConferenceEntry(prime, i % n, j % n);
  };
}

/// Sylvester's doubling of a matrix H of order `n`:
///
///   H   H
///   H  -H
static Matrix getDoubled(const Matrix &half, int64_t n) {
  return [=](int64_t i, int64_t j) {
    return (i >= n && j >= n ? -1 : 1) * half(i % n, j % n);
  };
}

/// Williamson's array, whose block (i, j) is circulant number `i ^ j`:
///
///    A   B   C   D
///   -B   A  -D   C
///   -C   D   A  -B
///   -D  -C   B   A
static Matrix getWilliamson(const WilliamsonRows &rows) {
  return [=, n = rows.order / 4](int64_t i, int64_t j) {
    constexpr std::array<std::string_view, 4> kSigns = {"++++", "-+-+", "-++-",
                                                        "--++"};
    int64_t distance = std::abs(i % n - j % n);
    char entry =
        rows.halves[(i / n) ^ (j / n)][std::min(distance, n - distance)];
    return entry == kSigns[i / n][j / n] ? 1 : -1;
  };
}

static Matrix getMatrix(int64_t order) {
  for (const WilliamsonRows &rows : kWilliamsonRows)
    if (rows.order == order)
      return getWilliamson(rows);
  switch (order) {
  case 1:
    return [](int64_t, int64_t) { return 1; };
  case 28:
  case 36:
    return getSecondPaley(order / 2 - 1);
  case 40:
    return getDoubled(getMatrix(order / 2), order / 2);
  default:
    return getFirstPaley(order - 1);
  }
}

int64_t getHadamardFactor(int64_t width) {
  if (width <= 0)
    return 0;
  int64_t factor = *std::ranges::find_if(
      kFactors, [&](int64_t m) { return width % m == 0; });
  return std::has_single_bit(static_cast<uint64_t>(width / factor)) ? factor
                                                                    : 0;
}

std::vector<int8_t> buildHadamard(int64_t order) {
  assert(std::ranges::count(kFactors, order) && "not a Hadamard factor");
  Matrix matrix = getMatrix(order);
  std::vector<int8_t> entries(order * order);
  for (int64_t i = 0; i < order * order; ++i)
    entries[i] = static_cast<int8_t>(matrix(i / order, i % order));
  return entries;
}

} // namespace quant_opt
