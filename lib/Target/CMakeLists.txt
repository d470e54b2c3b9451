quant_opt_library(QuantOptTarget
  CostModel.cpp
  RecordLayout.cpp
  Resources.cpp
  Schedules.cpp
  TargetInfo.cpp
  LINK QuantOptQuantExt)
