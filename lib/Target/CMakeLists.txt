quant_opt_library(QuantOptTarget
  RecordLayout.cpp
  Resources.cpp
  Schedules.cpp
  TargetInfo.cpp
  LINK QuantOptQuantExt)
