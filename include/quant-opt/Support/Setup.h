//===- Setup.h - Functions that run before the first call -------*- C++ -*-===//

#ifndef QUANT_OPT_SUPPORT_SETUP_H
#define QUANT_OPT_SUPPORT_SETUP_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

namespace quant_opt {

/// On a step of such a function.
inline constexpr llvm::StringLiteral kSetupAttr = "quant_ext.setup";

/// Whether `function` is an initializer, a guard's check, or a step of either.
/// Those run when another function is bound or loaded.
inline bool isSetup(mlir::func::FuncOp function) {
  auto name = mlir::FlatSymbolRefAttr::get(function);
  return function->hasAttr(kSetupAttr) ||
         llvm::any_of(
             function->getBlock()->getOps<mlir::func::FuncOp>(),
             [&](mlir::Operation *other) {
               return other->getAttr(ext::QuantExtDialect::kInitializerAttr) ==
                          name ||
                      other->getAttr(ext::QuantExtDialect::kCheckAttr) == name;
             });
}

} // namespace quant_opt

#endif // QUANT_OPT_SUPPORT_SETUP_H
