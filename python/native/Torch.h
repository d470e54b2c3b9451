//===- Torch.h - PyTorch tensors, without linking PyTorch -------*- C++ -*-===//

#ifndef QUANT_OPT_PYTHON_NATIVE_TORCH_H
#define QUANT_OPT_PYTHON_NATIVE_TORCH_H

#include "quant-opt-c/Types.h"

#include <nanobind/nanobind.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace quant_opt::python {

namespace nb = nanobind;

/// A tensor, and what the runtime needs to know of it. Empty if left out.
struct Tensor {
  nb::object owner;
  void *data = nullptr;
  QuantOptElementType element = {};
  std::vector<int64_t> shape;

  QuantOptTensor getView() const {
    return {data, {element, shape.size(), shape.data()}};
  }
};

std::vector<QuantOptTensor> getViews(const std::vector<Tensor> &tensors);

/// Reads and makes tensors on one device. This is most of the cost of an eager
/// call, so every Python object that it uses is looked up once.
class Torch {
public:
  explicit Torch(nb::object device);

  /// Argument `index` as contiguous and aligned memory, copied if need be.
  /// Throws unless it is a tensor of `element` on this device; uint8 passes for
  /// int8.
  Tensor read(nb::handle tensor, size_t index,
              QuantOptElementType element) const;

  /// The same, for any type that functions can take.
  Tensor read(nb::handle tensor, size_t index) const;

  /// With `leading`, PyTorch sees those axes in place of a matrix's rows.
  Tensor allocate(QuantOptType type, int64_t rows,
                  std::optional<std::span<const int64_t>> leading = {}) const;

  /// The caller's tensor for result `index`, or an empty one if it is strided
  /// or misaligned. Throws unless it has the device, type and shape of that
  /// result.
  Tensor readOut(nb::handle tensor, size_t index, QuantOptType type,
                 int64_t rows) const;

  void copy(nb::handle from, nb::handle to) const;

  bool overlap(const Tensor &first, const Tensor &second) const;

  /// The current stream; null on the CPU.
  void *getStream() const;

private:
  void *getData(nb::handle tensor) const;
  /// `tensor` as it is, after the checks of `read`. Errors call it `role
  /// index`.
  Tensor inspect(nb::handle tensor, const char *role, size_t index,
                 QuantOptElementType element) const;
  bool isDense(const Tensor &tensor) const;

  nb::object device;
  nb::object deviceIndex;
  nb::object tensorClass;
  nb::object emptyStrided;
  nb::object emptyKeywords;
  nb::object currentStream;
  std::array<nb::object, QuantOptF8E8M0FNU + 1> dtypes;
  std::array<size_t, QuantOptF8E8M0FNU + 1> elementBytes;
  nb::object deviceName, dtypeName, shapeName, dataName, contiguousName;
};

} // namespace quant_opt::python

#endif // QUANT_OPT_PYTHON_NATIVE_TORCH_H
