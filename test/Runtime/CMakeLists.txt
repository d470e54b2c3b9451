find_package(GTest REQUIRED)

# The runtime's dlopen finds this library, since one of that name is loaded.
add_library(QuantOptMockDriver SHARED MockDriver.cpp)
set_target_properties(QuantOptMockDriver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_executable(runtime-tests CacheTest.cpp LaunchTest.cpp ModuleFormatTest.cpp)
target_link_libraries(runtime-tests PRIVATE QuantOptRuntime QuantOptMockDriver
                      GTest::gtest_main)
# Unlike the default kind, this search path wins over LD_LIBRARY_PATH, which may
# hold a real driver.
target_link_options(runtime-tests PRIVATE LINKER:--disable-new-dtags)
add_test(NAME runtime COMMAND runtime-tests)
