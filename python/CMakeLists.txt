# The extension quant_opt._native.

set(QUANT_OPT_PACKAGE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/quant_opt CACHE PATH
    "The folder of the package that gets the extension")
set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH
    "The Python to build the extension for; it must have nanobind")
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

add_compile_options(-O2)
nanobind_add_module(QuantOptPython NOMINSIZE NB_SUPPRESS_WARNINGS
                    native/DeviceFunction.cpp native/Module.cpp native/Torch.cpp native/Tuning.cpp)
target_link_libraries(QuantOptPython PRIVATE QuantOptCAPI)
# Triton loads another LLVM into the same process, so ours stays private.
target_link_options(QuantOptPython PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(QuantOptPython PROPERTIES OUTPUT_NAME _native
                      LIBRARY_OUTPUT_DIRECTORY ${QUANT_OPT_PACKAGE_DIR})
