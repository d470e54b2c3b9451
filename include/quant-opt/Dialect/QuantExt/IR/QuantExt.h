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

#include "quant-opt/Dialect/QuantExt/IR/QuantExtDialect.h.inc"
#include "quant-opt/Dialect/QuantExt/IR/QuantExtEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.h.inc"

#define GET_OP_CLASSES
#include "quant-opt/Dialect/QuantExt/IR/QuantExtOps.h.inc"

namespace quant_opt::ext {

/// Spells a shape as types do, such as `?x64`.
std::string formatShape(llvm::ArrayRef<int64_t> shape);

/// Whether `argument` is a function's, and only ever read as part of a stored
/// weight. Such an argument can be bound once for many calls.
bool isWeightArgument(mlir::BlockArgument argument);

/// The tensors that store a quantized one. Those that it lacks are null.
struct StoredTensors {
  mlir::Value codes;
  mlir::Value scales;
  mlir::Value zeros;
  mlir::Value groups;
};

/// Fails on `op` unless `words` packs codes of `shape`.
mlir::LogicalResult verifyPacked(mlir::Operation *op, llvm::StringRef what,
                                 mlir::Value words, unsigned bits,
                                 PackingAttr packing,
                                 llvm::ArrayRef<int64_t> shape);

/// Fails on `op` unless `stored` holds a tensor of `shape` in `format`.
mlir::LogicalResult verifyStored(mlir::Operation *op, FormatAttr format,
                                 const StoredTensors &stored,
                                 llvm::ArrayRef<int64_t> shape);

} // namespace quant_opt::ext

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXT_H
