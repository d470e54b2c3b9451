cmake_minimum_required(VERSION 3.25)
project(RunLinear LANGUAGES C)

find_package(QuantOpt 0.1 REQUIRED COMPONENTS C)

add_executable(run-linear run-linear.c)
target_link_libraries(run-linear PRIVATE QuantOpt::C)
