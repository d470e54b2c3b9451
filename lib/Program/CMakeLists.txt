quant_opt_library(QuantOptProgram ChooseTarget.cpp Entry.cpp Program.cpp Records.cpp
                  LINK QuantOptCpu QuantOptPipelines QuantOptQuantExt QuantOptRuntime
                       QuantOptTarget)
