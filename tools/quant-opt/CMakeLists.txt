quant_opt_tool(quant-opt quant-opt.cpp LINK QuantOptCpu QuantOptIREE QuantOptPipelines)
