quant_opt_library(QuantOptCpu
  Contraction.cpp
  Faults.cpp
  Fuse.cpp
  GuardFaults.cpp
  Jit.cpp
  Lowering.cpp
  MoveHalvesAsBits.cpp
  OutlineTasks.cpp
  Threads.cpp
  TileGenerics.cpp
  TileMatmuls.cpp
  Vectorize.cpp
  LINK QuantOptPipelines QuantOptRuntime QuantOptSerialization)
