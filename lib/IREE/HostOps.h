//===- HostOps.h - IREE's ops, without its dialects -------------*- C++ -*-===//

#ifndef QUANT_OPT_IREE_HOSTOPS_H
#define QUANT_OPT_IREE_HOSTOPS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace quant_opt::iree {

/// A kernel as IREE launches it. It takes a pointer for each binding, and then
/// the 32-bit constants.
struct Export {
  std::string name;
  std::string ptx;
  /// Whether it may write each binding.
  llvm::SmallVector<bool> writes;
  unsigned constants = 0;
  unsigned threads = 0;
  unsigned sharedBytes = 0;
};

/// A tensor of a dispatch. One that has no value yet is allocated by it.
struct Binding {
  mlir::Type type;
  mlir::Value value;
  llvm::SmallVector<mlir::Value, 1> dynamicSizes;
  bool isWritten = false;
};

/// Makes a `hal.executable.source`, named as its one export. The export's
/// workload is its number of blocks, which may be 0.
mlir::Operation *createExecutable(mlir::ImplicitLocOpBuilder &b,
                                  const Export &kernel);

/// Makes a `flow.dispatch`, and gives the written `bindings` their new values.
/// Those that have no value must come last.
void createDispatch(mlir::ImplicitLocOpBuilder &b, mlir::SymbolRefAttr entry,
                    mlir::Value blocks, mlir::ValueRange constants,
                    llvm::ArrayRef<Binding *> bindings);

mlir::Operation *createGlobal(mlir::ImplicitLocOpBuilder &b,
                              llvm::StringRef name, mlir::Type type);
mlir::Value createLoad(mlir::ImplicitLocOpBuilder &b, mlir::Operation *global);
void createStore(mlir::ImplicitLocOpBuilder &b, mlir::Value value,
                 mlir::Operation *global);

/// Makes an empty `util.initializer`, and moves `b` into it.
void enterInitializer(mlir::ImplicitLocOpBuilder &b);

/// The name of the symbol that `op` defines, or null.
mlir::StringAttr getName(mlir::Operation *op);

/// Whether `value` follows from constants and immutable globals alone.
bool isInvariant(mlir::Value value);

/// Computes such a value again at `b`, in an initializer. Its globals move up
/// to there, as IREE wants them defined first.
mlir::Value cloneInvariant(mlir::OpBuilder &b, mlir::Value value);

/// `value`, which IREE no longer knows to be a constant.
mlir::Value createBarrier(mlir::ImplicitLocOpBuilder &b, mlir::Value value);

} // namespace quant_opt::iree

#endif // QUANT_OPT_IREE_HOSTOPS_H
