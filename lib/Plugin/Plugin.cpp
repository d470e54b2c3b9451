//===- Plugin.cpp - Our dialects and passes in a stock mlir-opt -----------===//

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "quant-opt/Pipelines/Pipelines.h"

#include <mutex>

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "QuantOpt", QUANT_OPT_VERSION,
          [](mlir::DialectRegistry *registry) {
            quant_opt::registerDialects(*registry);
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "QuantOpt", QUANT_OPT_VERSION, [] {
            static std::once_flag once;
            std::call_once(once, quant_opt::registerPasses);
          }};
}
