quant_opt_library(QuantOptQuantExtTransforms
  BufferizationModels.cpp
  HoistInitializer.cpp
  LayOut.cpp
  PrepareResults.cpp
  ProtectArguments.cpp
  Schedule.cpp
  Tile.cpp
  TilingModels.cpp
  LINK QuantOptQuantExt QuantOptSupport QuantOptTarget)
