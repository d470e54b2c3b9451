quant_opt_library(QuantOptQuantGPUTransforms
  Distribute.cpp
  ExpandReduce.cpp
  OverlapMma.cpp
  PlaceDependencyWait.cpp
  PlanSharedMemory.cpp
  SpecializeWarps.cpp
  LINK QuantOptQuantGPU QuantOptTarget)
