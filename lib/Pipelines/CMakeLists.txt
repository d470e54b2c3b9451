quant_opt_library(QuantOptPipelines
  CompileGpu.cpp
  Dialects.cpp
  HostCall.cpp
  Offload.cpp
  Pipelines.cpp
  LINK QuantOptConversion QuantOptQuantExtTransforms QuantOptQuantGPUTransforms
       QuantOptSerialization)
