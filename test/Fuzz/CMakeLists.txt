# libFuzzer targets, which only `make fuzz` builds. Each has its own copy of the files of ours that
# it runs, with sanitizers. MLIR itself has none.

find_package(nlohmann_json REQUIRED)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
set(instrumented -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link ${sanitizers})
set(CMAKE_CXX_VISIBILITY_PRESET default)

# instrument(name [LIKE library] sources...)
function(instrument name)
  cmake_parse_arguments(ARG "" "LIKE" "" ${ARGN})
  if(ARG_LIKE)
    get_target_property(sources ${ARG_LIKE} SOURCES)
    get_target_property(folder ${ARG_LIKE} SOURCE_DIR)
    list(TRANSFORM sources PREPEND ${folder}/)
  endif()
  add_library(${name} STATIC ${sources} ${ARG_UNPARSED_ARGUMENTS})
  add_dependencies(${name} QuantOptGenerated)
  target_compile_options(${name} PRIVATE ${instrumented})
  # clang-tidy would check each of these files a second time.
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

instrument(FuzzedQuantExt LIKE QuantOptQuantExt)
instrument(FuzzedQuantGPU LIKE QuantOptQuantGPU)
instrument(FuzzedRuntime LIKE QuantOptRuntime)
instrument(FuzzedReaders ${PROJECT_SOURCE_DIR}/lib/Program/RecordFormat.cpp
           ${PROJECT_SOURCE_DIR}/lib/Run/HostTensor.cpp ${PROJECT_SOURCE_DIR}/tools/quant-run/Npy.cpp)
set_target_properties(FuzzedQuantExt FuzzedQuantGPU PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(FuzzedQuantGPU PUBLIC FuzzedQuantExt MLIR LLVM)
target_link_libraries(FuzzedRuntime PUBLIC nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_link_libraries(FuzzedReaders PUBLIC FuzzedRuntime LLVM)

add_library(FuzzSupport OBJECT Mutate.cpp)
target_compile_options(FuzzSupport PRIVATE -O2)
add_custom_target(fuzzers)

function(fuzzer name source)
  add_executable(fuzz-${name} ${source})
  target_include_directories(fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR})
  # An inline function that is also compiled here must keep its checks, whichever copy is linked.
  target_compile_options(fuzz-${name} PRIVATE ${instrumented})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer ${sanitizers} LINKER:--disable-new-dtags)
  target_link_libraries(fuzz-${name} PRIVATE FuzzSupport ${ARGN})
  add_dependencies(fuzzers fuzz-${name})
endfunction()

fuzzer(attributes Attributes.cpp FuzzedQuantGPU)
fuzzer(ops Ops.cpp FuzzedQuantGPU)
fuzzer(module Module.cpp FuzzedRuntime QuantOptMockDriver)
fuzzer(record Record.cpp FuzzedReaders)
fuzzer(npy Npy.cpp FuzzedReaders)
