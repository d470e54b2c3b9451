//===- HostTensor.cpp - A tensor in host memory ---------------------------===//

#include "quant-opt/Run/HostTensor.h"

#include "llvm/ADT/APFloat.h"

using llvm::APFloat;
using quant_opt::runtime::ElementType;

namespace quant_opt::run {

static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= QUANT_OPT_TENSOR_ALIGNMENT);

const llvm::fltSemantics *getSemantics(ElementType element) {
  switch (element) {
  case ElementType::F16:
    return &APFloat::IEEEhalf();
  case ElementType::BF16:
    return &APFloat::BFloat();
  case ElementType::F32:
    return &APFloat::IEEEsingle();
  case ElementType::F64:
    return &APFloat::IEEEdouble();
  case ElementType::F8E4M3FN:
    return &APFloat::Float8E4M3FN();
  case ElementType::F8E8M0FNU:
    return &APFloat::Float8E8M0FNU();
  default:
    return nullptr;
  }
}

bool isFloat8(ElementType element) {
  return getSemantics(element) && runtime::getByteSize(element) == 1;
}

double HostTensor::get(size_t index) const {
  size_t width = runtime::getByteSize(type.element);
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * width], width);
  return APFloat(*getSemantics(type.element), llvm::APInt(8 * width, bits))
      .convertToDouble();
}

void HostTensor::set(size_t index, double value) {
  APFloat number(value);
  bool losesInfo = false;
  number.convert(*getSemantics(type.element), APFloat::rmNearestTiesToEven,
                 &losesInfo);
  uint64_t bits = number.bitcastToAPInt().getZExtValue();
  size_t width = runtime::getByteSize(type.element);
  std::memcpy(&bytes[index * width], &bits, width);
}

HostTensor HostTensor::convert(ElementType element) const {
  HostTensor result({element, type.shape});
  for (size_t i = 0; i < size(); ++i)
    result.set(i, get(i));
  return result;
}

} // namespace quant_opt::run
