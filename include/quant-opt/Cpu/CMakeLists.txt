quant_opt_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Cpu")
