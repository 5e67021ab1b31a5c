# What is installed, and the two packages of it. The program finds its parts relative to itself, so
# the folders under the prefix are fixed and the prefix is not.

install(TARGETS nohca DESTINATION bin)
install(TARGETS nohcad DESTINATION libexec/nohca)
install(TARGETS nohca_preload nohca_alias nohca_witness DESTINATION lib/nohca)
install(TARGETS nohca_checking_preload nohca_checking_alias DESTINATION lib/nohca/check)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions RENAME nohca)
file(GLOB pages CONFIGURE_DEPENDS *.md)
install(FILES ${pages} DESTINATION share/doc/nohca)
install(DIRECTORY docs DESTINATION share/doc/nohca)

# The manual is written from the program's own help, so this machine must be able to run it.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
	message(WARNING "There will be no manual page: set CMAKE_CROSSCOMPILING_EMULATOR for one.")
else()
	add_custom_command(OUTPUT nohca.1 VERBATIM DEPENDS nohca packaging/manual packaging/manual-end.1
			   COMMAND ${PROJECT_SOURCE_DIR}/packaging/manual nohca.1
				   ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:nohca>)
	add_custom_target(manual ALL DEPENDS nohca.1)
	install(FILES ${PROJECT_BINARY_DIR}/nohca.1 DESTINATION share/man/man1)
endif()

set(CPACK_PACKAGE_CONTACT "The nohca maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "software RDMA adapter for unmodified programs")
set(CPACK_PACKAGE_FILE_NAME nohca-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
'nohca run PROGRAM' gives an RDMA program a working adapter with no card,
kernel module or root. It speaks the real protocols, and can break
connections on purpose and show why they failed.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-utils, rdmacm-utils, perftest")
include(CPack)
