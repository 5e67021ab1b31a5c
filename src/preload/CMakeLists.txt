# The preloaded library takes the name of the one that it replaces. It is linked twice: plain, and
# with the checker for --check.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernel/*.c verbs/*.c)
file(GLOB checker_sources CONFIGURE_DEPENDS check/*.c)
add_library(nohca_faces OBJECT ${sources})
target_link_libraries(nohca_faces PUBLIC nohca_device ${CMAKE_DL_LIBS})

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
target_include_directories(nohca_faces PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
file(CONFIGURE OUTPUT alias.c CONTENT "typedef int nothing;\n")

function(preloaded_library target alias folder)
	set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
	add_library(${target} SHARED ${ARGN})
	target_link_libraries(${target} PRIVATE nohca_faces)
	set_target_properties(${target} PROPERTIES OUTPUT_NAME ibverbs SUFFIX .so.1 LINK_DEPENDS ${exports}
			      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
	# Our threads outlive any dlclose.
	target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-z,now
			    LINKER:--version-script=${exports})

	# Programs that dlopen "libibverbs.so" must find us too, even against an RPATH. An empty library
	# of that name, which depends on ours, is preloaded for them.
	add_library(${alias} SHARED ${CMAKE_CURRENT_BINARY_DIR}/alias.c)
	target_link_options(${alias} PRIVATE LINKER:--no-as-needed)
	target_link_libraries(${alias} PRIVATE ${target})
	set_target_properties(${alias} PROPERTIES OUTPUT_NAME ibverbs BUILD_WITH_INSTALL_RPATH ON
			      INSTALL_RPATH "$ORIGIN" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

preloaded_library(nohca_preload nohca_alias lib/nohca)
preloaded_library(nohca_checking_preload nohca_checking_alias lib/nohca/check ${checker_sources})
