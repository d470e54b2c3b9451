add_compile_options(-O2)
set(CMAKE_CXX_VISIBILITY_PRESET default)

add_library(QuantOptCRuntime OBJECT Buffers.cpp Runtime.cpp)
add_library(QuantOptCCompiler OBJECT Compiler.cpp)
set(runtime $<TARGET_OBJECTS:QuantOptCRuntime>)
set(all ${runtime} $<TARGET_OBJECTS:QuantOptCCompiler>)

# For the Python extension and the tests.
add_library(QuantOptCAPI STATIC ${all})
target_link_libraries(QuantOptCAPI PRIVATE QuantOptProgram QuantOptRuntime QuantOptTuning)

quant_opt_shared_library(QuantOptSharedC QuantOpt ${all}
                         LINK QuantOptProgram QuantOptRuntime QuantOptTuning)
set_target_properties(QuantOptSharedC PROPERTIES EXPORT_NAME C)

quant_opt_shared_library(QuantOptSharedRuntime QuantOptRuntime ${runtime} Offloaded.cpp
                         LINK QuantOptRuntime)
set_target_properties(QuantOptSharedRuntime PROPERTIES EXPORT_NAME Runtime)
