quant_opt_library(QuantOptPipelines
  CompileGpu.cpp
  Dialects.cpp
  Offload.cpp
  Pipelines.cpp
  LINK QuantOptConversion QuantOptQuantExtTransforms QuantOptQuantGPUTransforms
       QuantOptSerialization)
