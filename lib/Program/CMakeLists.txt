quant_opt_library(QuantOptProgram ChooseTarget.cpp Entry.cpp Nesting.cpp Program.cpp
                  RecordFormat.cpp Records.cpp
                  LINK QuantOptCpu QuantOptPipelines QuantOptQuantExt QuantOptRuntime
                       QuantOptTarget)
find_package(nlohmann_json 3.11 REQUIRED)
target_link_libraries(QuantOptProgram PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
