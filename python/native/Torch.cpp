//===- Torch.cpp - PyTorch tensors, without linking PyTorch ---------------===//

#include "Torch.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

namespace quant_opt::python {

std::vector<QuantOptTensor> getViews(const std::vector<Tensor> &tensors) {
  std::vector<QuantOptTensor> views;
  views.reserve(tensors.size());
  for (const Tensor &tensor : tensors)
    views.push_back(tensor.getView());
  return views;
}

/// Takes over the result of a call into Python, or throws its exception.
static nb::object own(PyObject *object) {
  if (!object)
    throw nb::python_error();
  return nb::steal(object);
}

/// Attribute lookups are cached, and keywords matched, by the name's address.
static nb::object intern(const char *name) {
  return own(PyUnicode_InternFromString(name));
}

Torch::Torch(nb::object device)
    : device(std::move(device)), deviceIndex(this->device.attr("index")),
      emptyKeywords(nb::make_tuple(intern("dtype"), intern("device"))),
      deviceName(intern("device")), dtypeName(intern("dtype")),
      shapeName(intern("shape")), dataName(intern("data_ptr")),
      contiguousName(intern("is_contiguous")) {
  nb::module_ torch = nb::module_::import_("torch");
  tensorClass = torch.attr("Tensor");
  // This dispatches in half the time of torch.empty.
  emptyStrided = torch.attr("empty_strided");
  if (!deviceIndex.is_none())
    currentStream = torch.attr("_C").attr("_cuda_getCurrentRawStream");
  constexpr std::array kNames = {"float16",       "bfloat16",      "float32",
                                 "float64",       "int8",          "int16",
                                 "int32",         "int64",         "uint8",
                                 "float8_e4m3fn", "float8_e8m0fnu"};
  for (size_t i = 0; i < dtypes.size(); ++i) {
    dtypes[i] = torch.attr(kNames[i]);
    elementBytes[i] = nb::cast<size_t>(dtypes[i].attr("itemsize"));
  }
}

void *Torch::getData(nb::handle tensor) const {
  return PyLong_AsVoidPtr(tensor.attr(dataName)().ptr());
}

Tensor Torch::inspect(nb::handle tensor, const char *role, size_t index,
                      QuantOptElementType element) const {
  auto describe = [&](const char *what, nb::handle expected,
                      nb::handle actual) {
    return nb::str("{} {}: expected {} {}, got {}")
        .format(role, index, what, expected, actual);
  };
  if (!PyObject_TypeCheck(tensor.ptr(),
                          reinterpret_cast<PyTypeObject *>(tensorClass.ptr())))
    throw nb::type_error(
        describe("a", nb::str("torch.Tensor"), nb::inst_name(tensor)).c_str());
  if (nb::object actual = tensor.attr(deviceName); !actual.equal(device))
    throw nb::value_error(describe("a tensor on", device, actual).c_str());
  nb::object dtype = tensor.attr(dtypeName);
  if (element == QuantOptI8 && dtype.is(dtypes[QuantOptU8]))
    element = QuantOptU8;
  if (!dtype.is(dtypes[element]))
    throw nb::value_error(
        describe("a tensor of", dtypes[element], dtype).c_str());

  Tensor result{nb::borrow(tensor), getData(tensor), element, {}};
  auto shape = nb::borrow<nb::tuple>(tensor.attr(shapeName));
  result.shape.reserve(shape.size());
  for (nb::handle size : shape)
    result.shape.push_back(nb::cast<int64_t>(size));
  return result;
}

bool Torch::isDense(const Tensor &tensor) const {
  return reinterpret_cast<uintptr_t>(tensor.data) %
                 QUANT_OPT_TENSOR_ALIGNMENT ==
             0 &&
         tensor.owner.attr(contiguousName)().is(Py_True);
}

Tensor Torch::read(nb::handle tensor, size_t index,
                   QuantOptElementType element) const {
  Tensor result = inspect(tensor, "argument", index, element);
  if (isDense(result))
    return result;
  Tensor dense = allocate(result.getView().type, 0);
  copy(tensor, dense.owner);
  return dense;
}

Tensor Torch::read(nb::handle tensor, size_t index) const {
  nb::object dtype = tensor.attr(dtypeName);
  const auto *known = std::ranges::find_if(
      dtypes, [&](nb::handle other) { return other.is(dtype); });
  return read(tensor, index,
              known == dtypes.end()
                  ? QuantOptF32
                  : static_cast<QuantOptElementType>(known - dtypes.begin()));
}

/// A tensor of `type` for `rows` rows, as yet without memory.
static Tensor withRows(QuantOptType type, int64_t rows) {
  Tensor result{
      {}, nullptr, type.element, {type.shape, type.shape + type.rank}};
  for (int64_t &size : result.shape)
    size = quantOptResolveSize(size, rows);
  return result;
}

Tensor Torch::allocate(QuantOptType type, int64_t rows,
                       std::optional<std::span<const int64_t>> leading) const {
  Tensor result = withRows(type, rows);
  ptrdiff_t rank =
      leading ? std::ssize(*leading) + 1 : std::ssize(result.shape);
  nb::object sizes = own(PyTuple_New(rank)), strides = own(PyTuple_New(rank));
  // Unsigned, since PyTorch is the one to refuse a size that overflows.
  uint64_t stride = 1;
  for (ptrdiff_t i = rank - 1; i >= 0; --i) {
    int64_t size = i == rank - 1 ? result.shape.back()
                   : leading     ? (*leading)[i]
                                 : result.shape[i];
    PyTuple_SET_ITEM(sizes.ptr(), i, nb::int_(size).release().ptr());
    PyTuple_SET_ITEM(strides.ptr(), i, nb::int_(stride).release().ptr());
    stride *= std::max<int64_t>(size, 1);
  }

  std::array arguments = {sizes.ptr(), strides.ptr(),
                          dtypes[type.element].ptr(), device.ptr()};
  result.owner = own(PyObject_Vectorcall(emptyStrided.ptr(), arguments.data(),
                                         2, emptyKeywords.ptr()));
  result.data = getData(result.owner);
  return result;
}

Tensor Torch::readOut(nb::handle tensor, size_t index, QuantOptType type,
                      int64_t rows) const {
  Tensor result = inspect(tensor, "out", index, type.element);
  if (Tensor expected = withRows(type, rows); result.shape != expected.shape)
    throw nb::value_error(nb::str("out {}: expected shape {}, got {}")
                              .format(index, expected.shape, result.shape)
                              .c_str());
  if (!isDense(result))
    return {};
  return result;
}

void Torch::copy(nb::handle from, nb::handle to) const {
  to.attr("detach")().attr("copy_")(from.attr("detach")());
}

bool Torch::overlap(const Tensor &first, const Tensor &second) const {
  auto reaches = [&](const Tensor &tensor, const void *address) {
    uintptr_t bytes = elementBytes[tensor.element];
    for (int64_t size : tensor.shape)
      bytes *= size;
    return reinterpret_cast<uintptr_t>(address) -
               reinterpret_cast<uintptr_t>(tensor.data) <
           bytes;
  };
  return reaches(first, second.data) || reaches(second, first.data);
}

void *Torch::getStream() const {
  return currentStream.is_valid()
             ? PyLong_AsVoidPtr(currentStream(deviceIndex).ptr())
             : nullptr;
}

} // namespace quant_opt::python
