add_subdirectory(Runtime)
add_subdirectory(Fuzz EXCLUDE_FROM_ALL)

find_program(QUANT_OPT_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_custom_target(check-quant-opt
  COMMAND ${QUANT_OPT_LIT} --succinct --verbose ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS quant-opt quant-compile quant-run quant-lsp-server QuantOptMockDriver QuantOptPlugin
          QuantOptSharedC QuantOptSharedRuntime
  USES_TERMINAL)
