quant_opt_library(QuantOptQuantExt
  FormatOps.cpp
  FusedOps.cpp
  Hadamard.cpp
  LayerOps.cpp
  LayoutOps.cpp
  QuantExtAttrs.cpp
  QuantExtOps.cpp)
