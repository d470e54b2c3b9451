quant_opt_library(QuantOptConversion
  GPUToNVVM/KernelToLLVM.cpp
  GPUToNVVM/OutlineKernels.cpp
  LinalgToGPU/LinalgToLaunch.cpp
  QuantExtToLinalg/Decompose.cpp
  QuantExtToLinalg/Elements.cpp
  QuantExtToQuantGPU/MapTilesToBlocks.cpp
  QuantExtToQuantGPU/MatmulToQuantGPU.cpp
  QuantGPUToNVVM/Fragments.cpp
  QuantGPUToNVVM/Mailboxes.cpp
  QuantGPUToNVVM/Patterns.cpp
  QuantGPUToNVVM/QuantGPUToNVVM.cpp
  QuantGPUToNVVM/Rings.cpp
  QuantGPUToNVVM/Roles.cpp
  LINK QuantOptQuantGPU QuantOptTarget)
