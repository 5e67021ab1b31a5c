# The preloaded library takes the name of the one that it replaces.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(nohca_preload SHARED ${sources})
target_link_libraries(nohca_preload PRIVATE nohca_device ${CMAKE_DL_LIBS})
set_target_properties(nohca_preload PROPERTIES OUTPUT_NAME ibverbs SUFFIX .so.1
		      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nohca)
# Our threads outlive any dlclose.
target_link_options(nohca_preload PRIVATE LINKER:-z,nodelete LINKER:-z,now)

# Each release of libibverbs has its own number for the private interface, which vendor libraries
# import. The loader only checks that the version exists, and then takes an unversioned symbol.
set(PRIVATE_VERSIONS "")
set(private_aliases "")
foreach(number RANGE 17 128)
	string(APPEND PRIVATE_VERSIONS "IBVERBS_PRIVATE_${number} {};\n")
	string(APPEND private_aliases "PRIVATE_RELEASE(${number})\n")
endforeach()
configure_file(verbs/exports.map.in exports.map @ONLY)
file(CONFIGURE OUTPUT private_releases.inc CONTENT "${private_aliases}")
target_include_directories(nohca_preload PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(nohca_preload PRIVATE
		    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(nohca_preload PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)

# Programs that dlopen "libibverbs.so" must find us too, even against an RPATH. An empty library of
# that name, which depends on ours, is preloaded for them.
file(CONFIGURE OUTPUT alias.c CONTENT "typedef int nothing;\n")
add_library(nohca_alias SHARED ${CMAKE_CURRENT_BINARY_DIR}/alias.c)
target_link_options(nohca_alias PRIVATE LINKER:--no-as-needed)
target_link_libraries(nohca_alias PRIVATE nohca_preload)
set_target_properties(nohca_alias PROPERTIES OUTPUT_NAME ibverbs BUILD_WITH_INSTALL_RPATH ON
		      INSTALL_RPATH "$ORIGIN" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nohca)
