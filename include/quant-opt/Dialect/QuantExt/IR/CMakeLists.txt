quant_opt_tablegen(QuantExtOps.td
  QuantExtDialect.h.inc -gen-dialect-decls
  QuantExtDialect.cpp.inc -gen-dialect-defs
  QuantExtOps.h.inc -gen-op-decls
  QuantExtOps.cpp.inc -gen-op-defs)
quant_opt_tablegen(QuantExtAttrs.td
  QuantExtEnums.h.inc -gen-enum-decls
  QuantExtEnums.cpp.inc -gen-enum-defs
  QuantExtAttrs.h.inc -gen-attrdef-decls
  QuantExtAttrs.cpp.inc -gen-attrdef-defs)
