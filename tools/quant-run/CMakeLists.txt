quant_opt_library(QuantOptRunReference Reference.cpp LINK QuantOptProgram)
quant_opt_tool(quant-run quant-run.cpp Bench.cpp HostTensor.cpp Inputs.cpp Npy.cpp
               Workload.cpp LINK QuantOptRunReference)
