//===- Compare.cpp - Whether two plans agree ------------------------------===//

#include "Compare.h"

#include "llvm/Support/Threading.h"

#include <cmath>
#include <future>

using quant_opt::run::HostTensor;
using quant_opt::runtime::ElementType;

namespace quant_opt::tuning {
namespace {

constexpr size_t kPiece = 4096;

/// Reads a tensor's elements at the speed of memory: a narrow float by a table
/// of all its values, and an integer as bytes.
class Reader {
public:
  explicit Reader(const HostTensor &tensor)
      : tensor(tensor), isFloat(run::getSemantics(tensor.type.element)),
        width(isFloat ? runtime::getByteSize(tensor.type.element) : 1),
        table(isFloat && width <= 2 ? getTable(tensor.type.element).data()
                                    : nullptr) {}

  size_t size() const { return tensor.bytes.size() / width; }

  double operator[](size_t i) const {
    const uint8_t *bytes = tensor.bytes.data() + i * width;
    if (table)
      return table[width == 1 ? bytes[0] : bytes[0] | bytes[1] << 8];
    return isFloat ? tensor.get(i) : bytes[0];
  }

  const HostTensor &tensor;
  bool isFloat;

private:
  static const std::vector<float> &getTable(ElementType element) {
    static std::mutex mutex;
    static std::map<ElementType, std::vector<float>> tables;
    std::scoped_lock lock(mutex);
    std::vector<float> &values = tables[element];
    HostTensor one({element, {}});
    for (size_t bits = values.size(); bits >> 8 * one.bytes.size() == 0;
         ++bits) {
      std::memcpy(one.bytes.data(), &bits, one.bytes.size());
      values.push_back(static_cast<float>(one.get(0)));
    }
    return values;
  }

  size_t width;
  const float *table;
};

/// The sums of squares over one piece.
struct Piece {
  double norm = 0;
  double error = 0;
};

/// For each piece of `size` elements, the sum of what `measure` gives for them.
template <typename Measure>
std::vector<Piece> sumPieces(size_t size, const Measure &measure) {
  constexpr size_t kPiecesForAThread = 256;
  std::vector<Piece> pieces(llvm::divideCeil(size, kPiece));
  auto sum = [&](size_t number) {
    Piece piece;
    for (size_t i = number * kPiece, end = std::min(i + kPiece, size); i < end;
         ++i) {
      Piece one = measure(i);
      piece.norm += one.norm;
      piece.error += one.error;
    }
    return piece;
  };
  size_t threads =
      std::min<size_t>(llvm::hardware_concurrency().compute_thread_count(),
                       llvm::divideCeil(pieces.size(), kPiecesForAThread));
  std::vector<std::future<void>> workers;
  workers.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread)
    workers.push_back(std::async(std::launch::async, [&, thread] {
      for (size_t i = pieces.size() * thread / threads;
           i < pieces.size() * (thread + 1) / threads; ++i)
        pieces[i] = sum(i);
    }));
  workers.clear();
  return pieces;
}

std::vector<Piece> compare(const Reader &actual, const Reader &expected) {
  return sumPieces(expected.size(), [&](size_t i) {
    double value = expected[i], difference = actual[i] - value;
    return expected.isFloat ? Piece{value * value, difference * difference}
                            : Piece{1, static_cast<double>(difference != 0)};
  });
}

double sumNorms(const std::vector<Piece> &pieces) {
  double sum = 0;
  for (const Piece &piece : pieces)
    sum += piece.norm;
  return sum;
}

} // namespace

double getMagnitude(std::span<const HostTensor> tensors) {
  double largest = 0;
  for (const HostTensor &tensor : tensors) {
    Reader reader(tensor);
    double sum = sumNorms(sumPieces(reader.size(), [&](size_t i) {
      double value = reader.isFloat ? reader[i] : 1;
      return Piece{value * value};
    }));
    if (!std::isfinite(sum))
      return NAN;
    if (size_t size = reader.size())
      largest = std::max(largest, std::sqrt(sum / static_cast<double>(size)));
  }
  return largest;
}

bool agree(std::span<const HostTensor> actual,
           std::span<const HostTensor> expected, double tolerance) {
  return llvm::equal(
      actual, expected, [&](const HostTensor &left, const HostTensor &right) {
        if (left.bytes == right.bytes)
          return true;
        std::vector<Piece> pieces = compare(Reader(left), Reader(right));
        // A short last piece, or one near 0, gets the allowance of an average
        // one.
        double mean = sumNorms(pieces) / static_cast<double>(pieces.size());
        double share =
            Reader(right).isFloat ? tolerance * tolerance : tolerance;
        return llvm::all_of(pieces, [&](const Piece &piece) {
          return piece.error <= share * std::max(piece.norm, mean);
        });
      });
}

} // namespace quant_opt::tuning
