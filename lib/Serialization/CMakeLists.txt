set(QUANT_OPT_PTXAS "" CACHE FILEPATH "The ptxas to use where no other is found")

quant_opt_library(QuantOptSerialization
  Assemble.cpp
  KernelCache.cpp
  Plan.cpp
  Report.cpp
  Sizes.cpp
  Types.cpp
  LINK QuantOptQuantGPU QuantOptRuntime QuantOptSupport QuantOptTarget)
set_source_files_properties(Assemble.cpp PROPERTIES
  COMPILE_DEFINITIONS QUANT_OPT_PTXAS="${QUANT_OPT_PTXAS}")
