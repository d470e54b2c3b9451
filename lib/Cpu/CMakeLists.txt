quant_opt_library(QuantOptCpu Jit.cpp Lowering.cpp
                  LINK QuantOptPipelines QuantOptRuntime QuantOptSerialization)
