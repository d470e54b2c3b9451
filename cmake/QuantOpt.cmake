# Finds MLIR, and defines how the project's libraries and tools are built.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
                    ${PROJECT_BINARY_DIR}/include)
include_directories(${PROJECT_SOURCE_DIR}/include)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -ffunction-sections
                    -fdata-sections)
add_link_options(-fuse-ld=lld LINKER:--gc-sections)

# MLIR and LLVM are linked statically, so that the tools and the Python
# extension run where neither is installed. The packages' imported targets all
# name the shared libLLVM, hence the archives themselves.
file(GLOB upstream_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a
     ${LLVM_LIBRARY_DIR}/libLLVM*.a)
add_library(QuantOptStaticUpstream INTERFACE)
target_link_libraries(QuantOptStaticUpstream INTERFACE ${upstream_archives}
                      ZLIB::ZLIB zstd Threads::Threads ${CMAKE_DL_LIBS})

# What runs inside another compiler must use that one's MLIR. A target of ours
# says so with the property QUANT_OPT_SHARED_MLIR; for the installed libraries,
# QuantOptConfig.cmake chooses.
set(shares_mlir $<BOOL:$<TARGET_PROPERTY:QUANT_OPT_SHARED_MLIR>>)
add_library(QuantOptUpstream INTERFACE)
target_link_libraries(QuantOptUpstream INTERFACE
  $<BUILD_INTERFACE:$<IF:${shares_mlir},MLIR,QuantOptStaticUpstream>>
  $<BUILD_INTERFACE:$<${shares_mlir}:LLVM>>)

# The time goes into upstream's code, which is already optimized; -O1 halves
# ours to build.
set(QUANT_OPT_MLIR_FLAGS -O1 "SHELL:-Xclang -fno-pch-timestamp")

add_custom_target(QuantOptGenerated)
add_library(QuantOptPrecompiled OBJECT ${PROJECT_SOURCE_DIR}/cmake/Precompiled.cpp)
target_compile_options(QuantOptPrecompiled PRIVATE ${QUANT_OPT_MLIR_FLAGS})
target_precompile_headers(QuantOptPrecompiled PRIVATE
                          ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# quant_opt_library(name sources... [LINK libraries...]): a library that uses MLIR.
function(quant_opt_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  add_dependencies(${name} QuantOptGenerated)
  target_compile_options(${name} PRIVATE ${QUANT_OPT_MLIR_FLAGS})
  target_precompile_headers(${name} REUSE_FROM QuantOptPrecompiled)
  target_link_libraries(${name} PUBLIC ${ARG_LINK} QuantOptUpstream)
endfunction()

# quant_opt_tool(name sources... [LINK libraries...]): a program in bin/.
function(quant_opt_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  install(TARGETS ${name} EXPORT QuantOptC)
endfunction()

# quant_opt_shared_library(name file-name sources... [LINK libraries...]): a library in lib/ that
# exports only what Exports.map lists.
function(quant_opt_shared_library name file)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/Exports.map)
  add_library(${name} SHARED ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} LINK_DEPENDS ${exports}
                        CXX_VISIBILITY_PRESET default INSTALL_RPATH_USE_LINK_PATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS ${name} EXPORT QuantOptC DESTINATION lib INCLUDES DESTINATION include)
endfunction()

# quant_opt_tablegen(file.td output generator-flags [output generator-flags]...)
function(quant_opt_tablegen definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    mlir_tablegen(${output} ${flags})
  endwhile()
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${definitions})
  string(MAKE_C_IDENTIFIER ${path} target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(QuantOptGenerated ${target})
endfunction()
