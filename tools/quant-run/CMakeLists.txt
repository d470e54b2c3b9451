quant_opt_library(QuantOptRunReference Reference.cpp LINK QuantOptProgram QuantOptRun)
quant_opt_tool(quant-run quant-run.cpp Bench.cpp Inputs.cpp Npy.cpp
               LINK QuantOptRunReference QuantOptTuning)
