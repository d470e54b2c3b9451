cmake_minimum_required(VERSION 3.25)
project(QuantOpt VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/QuantOpt.cmake)
enable_testing()

add_subdirectory(include/quant-opt)
add_subdirectory(lib)
add_subdirectory(tools)
include(cmake/Install.cmake)

option(QUANT_OPT_PYTHON "Build the Python extension, which needs nanobind" ON)
if(QUANT_OPT_PYTHON)
  add_subdirectory(python)
endif()

option(BUILD_TESTING "Build the tests, which need lit and GoogleTest" ON)
if(BUILD_TESTING)
  add_subdirectory(test)
endif()
