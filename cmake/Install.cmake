# The package that `find_package(QuantOpt)` finds. Tools and shared libraries
# install themselves; this adds the C++ libraries, the headers and the config.

# Adds `library`, and those of ours that it links, to the package.
function(quant_opt_install_library library)
  get_target_property(is_installed ${library} EXPORT_NAME)
  if(is_installed)
    return()
  endif()
  string(REGEX REPLACE "^QuantOpt" "Lib" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${library} EXPORT QuantOptCompiler DESTINATION lib/quant-opt)
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  list(FILTER links INCLUDE REGEX "^QuantOpt")
  foreach(link ${links})
    quant_opt_install_library(${link})
  endforeach()
endfunction()

quant_opt_install_library(QuantOptPipelines)
set_target_properties(QuantOptPipelines PROPERTIES EXPORT_NAME Compiler)
target_compile_features(QuantOptUpstream INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_include_directories(QuantOptUpstream INTERFACE $<INSTALL_INTERFACE:include>)

install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include
        FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(QuantOptConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/QuantOptConfig.cmake.in QuantOptConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/QuantOptConfig.cmake
              ${PROJECT_BINARY_DIR}/QuantOptConfigVersion.cmake
        DESTINATION lib/cmake/QuantOpt)
foreach(part QuantOptC QuantOptCompiler)
  install(EXPORT ${part} NAMESPACE QuantOpt:: DESTINATION lib/cmake/QuantOpt)
endforeach()
