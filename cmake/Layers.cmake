# nohca_layer(NAME [LIBRARY...]): the C files of this folder, as the static library nohca_NAME.
function(nohca_layer name)
	file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
	add_library(nohca_${name} STATIC ${sources})
	target_include_directories(nohca_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
	target_link_libraries(nohca_${name} PUBLIC ${ARGN})
endfunction()
