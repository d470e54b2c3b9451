quant_opt_library(QuantOptPipelines
  CompileGpu.cpp
  Dialects.cpp
  Pipelines.cpp
  LINK QuantOptConversion QuantOptQuantExtTransforms QuantOptQuantGPUTransforms
       QuantOptSerialization)
