quant_opt_tool(quant-compile quant-compile.cpp LINK QuantOptPipelines QuantOptProgram)
