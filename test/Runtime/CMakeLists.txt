find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)

# The runtime's dlopen finds this library, since one of that name is loaded.
add_library(QuantOptMockDriver SHARED MockDriver.cpp)
set_target_properties(QuantOptMockDriver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

link_libraries(QuantOptRuntime QuantOptMockDriver GTest::gtest_main)
# Unlike the default kind, this search path wins over LD_LIBRARY_PATH, which may
# hold a real driver.
add_link_options(LINKER:--disable-new-dtags)
add_compile_definitions(STORED="${PROJECT_SOURCE_DIR}/test/Stored/Inputs")

add_executable(runtime-tests CacheTest.cpp CubinTest.cpp FilesTest.cpp GuardTest.cpp LaunchTest.cpp
               MemoryTest.cpp ModuleFormatTest.cpp)
add_test(NAME runtime COMMAND runtime-tests)

add_executable(capi-tests CApiTest.cpp ChooseTargetTest.cpp TuningTest.cpp)
target_compile_definitions(capi-tests PRIVATE INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
target_link_libraries(capi-tests PRIVATE QuantOptCAPI nlohmann_json::nlohmann_json)
add_test(NAME capi COMMAND capi-tests)
set_tests_properties(capi PROPERTIES ENVIRONMENT QUANT_OPT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
