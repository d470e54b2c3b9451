quant_opt_library(QuantOptQuantGPU QuantGPU.cpp Verifiers.cpp LINK QuantOptQuantExt)
