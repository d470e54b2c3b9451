quant_opt_library(QuantOptQuantGPUTransforms
  Distribute.cpp
  ExpandReduce.cpp
  LoadedRecord.cpp
  OverlapMma.cpp
  PlaceDependencyWait.cpp
  PlanSharedMemory.cpp
  SpecializeWarps.cpp
  Trace.cpp
  UseTensorMemory.cpp
  LINK QuantOptQuantGPU QuantOptTarget)
