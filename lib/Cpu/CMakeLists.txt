quant_opt_library(QuantOptCpu Faults.cpp Jit.cpp Lowering.cpp
                  LINK QuantOptPipelines QuantOptRuntime QuantOptSerialization)
