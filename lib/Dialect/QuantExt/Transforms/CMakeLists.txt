quant_opt_library(QuantOptQuantExtTransforms
  BufferizationModels.cpp
  CheckRows.cpp
  HoistInitializer.cpp
  LayOut.cpp
  ProtectArguments.cpp
  Schedule.cpp
  Tile.cpp
  TilingModels.cpp
  LINK QuantOptQuantExt QuantOptTarget)
