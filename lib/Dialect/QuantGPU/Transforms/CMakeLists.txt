quant_opt_library(QuantOptQuantGPUTransforms
  CarryRemainders.cpp
  Distribute.cpp
  ExpandReduce.cpp
  LoadedRecord.cpp
  NarrowRecord.cpp
  OverlapMma.cpp
  PlaceDependencyWait.cpp
  PlanSharedMemory.cpp
  Prefetch.cpp
  SpecializeWarps.cpp
  Trace.cpp
  UseTensorMemory.cpp
  LINK QuantOptQuantGPU QuantOptTarget)
