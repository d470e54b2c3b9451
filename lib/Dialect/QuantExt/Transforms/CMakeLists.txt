quant_opt_library(QuantOptQuantExtTransforms
  BufferizationModels.cpp
  Bufferize.cpp
  FuseEpilogues.cpp
  FuseGenerics.cpp
  Generalize.cpp
  GuardNative.cpp
  HoistInitializer.cpp
  JoinTwins.cpp
  LayOut.cpp
  NarrowInputs.cpp
  Plans.cpp
  PrepareResults.cpp
  Schedule.cpp
  ShareLaunches.cpp
  Tile.cpp
  TilingModels.cpp
  LINK QuantOptQuantExt QuantOptSupport QuantOptTarget)
