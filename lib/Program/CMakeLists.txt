quant_opt_library(QuantOptProgram Entry.cpp Program.cpp
                  LINK QuantOptCpu QuantOptPipelines QuantOptQuantExt QuantOptRuntime
                       QuantOptTarget)
