add_library(QuantOptCAPI STATIC QuantOpt.cpp)
target_compile_options(QuantOptCAPI PRIVATE -O2)
target_link_libraries(QuantOptCAPI PRIVATE QuantOptProgram QuantOptRuntime QuantOptTuning)
