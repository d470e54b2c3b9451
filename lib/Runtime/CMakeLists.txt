find_package(nlohmann_json 3.11 REQUIRED)

add_library(QuantOptRuntime STATIC Cache.cpp Cubin.cpp Device.cpp Driver.cpp Executable.cpp
            Files.cpp GpuExecutable.cpp Guard.cpp ModuleFormat.cpp Shapes.cpp Trace.cpp Verify.cpp)
target_compile_options(QuantOptRuntime PRIVATE -O2)
target_link_libraries(QuantOptRuntime PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
                      ZLIB::ZLIB ${CMAKE_DL_LIBS})
# The cache tells builds of the compiler apart by this hash.
target_link_options(QuantOptRuntime INTERFACE LINKER:--build-id)
