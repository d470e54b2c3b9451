quant_opt_library(QuantOptIREE
  Dispatches.cpp
  HostOps.cpp
  Kernels.cpp
  Stretches.cpp
  ToIREE.cpp
  LINK QuantOptPipelines)
