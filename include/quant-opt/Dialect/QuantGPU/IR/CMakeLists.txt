quant_opt_tablegen(QuantGPUOps.td
  QuantGPUOps.h.inc -gen-op-decls
  QuantGPUOps.cpp.inc -gen-op-defs)
quant_opt_tablegen(QuantGPUTypes.td
  QuantGPUDialect.h.inc -gen-dialect-decls
  QuantGPUDialect.cpp.inc -gen-dialect-defs
  QuantGPUTypes.h.inc -gen-typedef-decls
  QuantGPUTypes.cpp.inc -gen-typedef-defs)
