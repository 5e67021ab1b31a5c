file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(nohca_cli STATIC ${sources})
target_link_libraries(nohca_cli PUBLIC nohca_netif nohca_control nohca_tap nohca_link nohca_explain
		      PkgConfig::JANSSON ${CMAKE_DL_LIBS})

# A library built with AddressSanitizer loads only into programs that have its runtime.
if(NOHCA_SANITIZE MATCHES address)
	execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
			OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
	target_compile_definitions(nohca_cli PRIVATE SANITIZER_RUNTIME="${runtime}")
endif()

add_executable(nohca main.c)
target_link_libraries(nohca nohca_cli)
set_target_properties(nohca PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
