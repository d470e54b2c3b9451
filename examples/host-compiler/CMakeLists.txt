cmake_minimum_required(VERSION 3.25)
project(HostCompiler LANGUAGES C CXX)

find_package(QuantOpt 0.1 REQUIRED)

add_executable(host-compiler host-compiler.cpp)
target_link_libraries(host-compiler PRIVATE QuantOpt::Compiler)
