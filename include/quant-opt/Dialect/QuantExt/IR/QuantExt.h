//===- QuantExt.h - The quant_ext dialect -----------------------*- C++ -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXT_H
#define QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "quant-opt/Dialect/QuantExt/IR/Limits.h"

#include "quant-opt/Dialect/QuantExt/IR/QuantExtDialect.h.inc"
#include "quant-opt/Dialect/QuantExt/IR/QuantExtEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.h.inc"

namespace quant_opt::ext {

/// The source of one argument of an epilogue: a single extra, or two whose
/// product is summed.
struct Extra {
  llvm::SmallVector<mlir::Value, 2> values;
  llvm::SmallVector<mlir::AffineMap, 2> maps;

  bool isProduct() const { return maps.front().getNumDims() == 3; }
  /// The number of terms in a product.
  int64_t getLength() const;
};

} // namespace quant_opt::ext

#define GET_OP_CLASSES
#include "quant-opt/Dialect/QuantExt/IR/QuantExtOps.h.inc"

namespace quant_opt::ext {

/// Spells a shape as types do, such as `?x64`.
std::string formatShape(llvm::ArrayRef<int64_t> shape);

/// `size` over `each`, rounded up. A dynamic size stays dynamic.
int64_t countBlocks(int64_t size, int64_t each);

/// Whether `argument` is a function's, and leads to nothing but the weights of
/// matmuls and rotations. Such an argument can be bound once for many calls.
bool isWeightArgument(mlir::BlockArgument argument);

/// Whether `function` is another's initializer, check or portable twin.
bool isPartOfAnother(mlir::Operation *function);

/// The tensors that store a quantized one. Those that it lacks are null.
struct StoredTensors {
  mlir::Value codes;
  mlir::Value scales;
  mlir::Value zeros;
  mlir::Value groups;
};

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXT_H
