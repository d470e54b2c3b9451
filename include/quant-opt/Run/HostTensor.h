//===- HostTensor.h - A tensor in host memory -------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUN_HOSTTENSOR_H
#define QUANT_OPT_RUN_HOSTTENSOR_H

#include "quant-opt/Runtime/Shapes.h"

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace quant_opt::run {

/// Null for an integer type.
const llvm::fltSemantics *getSemantics(runtime::ElementType element);

bool isFloat8(runtime::ElementType element);

struct HostTensor {
  /// All zeros. `type` must be static.
  explicit HostTensor(const runtime::TensorType &type)
      : type(type), bytes(runtime::getByteSize(type, 0)) {}

  size_t size() const {
    return bytes.size() / runtime::getByteSize(type.element);
  }

  /// These two are for float tensors. `set` rounds to nearest even.
  double get(size_t index) const;
  void set(size_t index, double value);

  /// From one float type to another.
  HostTensor convert(runtime::ElementType element) const;

  runtime::TensorType type;
  std::vector<uint8_t> bytes;
};

} // namespace quant_opt::run

#endif // QUANT_OPT_RUN_HOSTTENSOR_H
