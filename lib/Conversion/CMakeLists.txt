quant_opt_library(QuantOptConversion
  GPUToNVVM/KernelToLLVM.cpp
  GPUToNVVM/OutlineKernels.cpp
  LinalgToGPU/LinalgToLaunch.cpp
  QuantExtToLinalg/Decompose.cpp
  QuantExtToLinalg/Elements.cpp
  QuantExtToLinalg/Generics.cpp
  QuantExtToLinalg/Repack.cpp
  QuantExtToQuantGPU/MapTilesToBlocks.cpp
  QuantExtToQuantGPU/MatmulToQuantGPU.cpp
  QuantGPUToNVVM/Copies.cpp
  QuantGPUToNVVM/Fragments.cpp
  QuantGPUToNVVM/Mailboxes.cpp
  QuantGPUToNVVM/Patterns.cpp
  QuantGPUToNVVM/QuantGPUToNVVM.cpp
  QuantGPUToNVVM/Rings.cpp
  QuantGPUToNVVM/Roles.cpp
  LINK QuantOptQuantGPU QuantOptTarget)
