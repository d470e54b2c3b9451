add_subdirectory(Runtime)
add_subdirectory(Dialect/QuantExt/IR)
add_subdirectory(Dialect/QuantGPU/IR)
