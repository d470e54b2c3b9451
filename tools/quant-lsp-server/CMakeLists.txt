quant_opt_tool(quant-lsp-server quant-lsp-server.cpp LINK QuantOptPipelines)
