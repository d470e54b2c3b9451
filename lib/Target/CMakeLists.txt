quant_opt_library(QuantOptTarget
  CodeField.cpp
  CostModel.cpp
  RecordLayout.cpp
  Resources.cpp
  RowPlan.cpp
  Schedules.cpp
  TargetInfo.cpp
  LINK QuantOptQuantExt)
