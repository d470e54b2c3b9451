quant_opt_library(QuantOptProgram ChooseTarget.cpp Entry.cpp Program.cpp
                  LINK QuantOptCpu QuantOptPipelines QuantOptQuantExt QuantOptRuntime
                       QuantOptTarget)
