pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(MNL REQUIRED IMPORTED_TARGET GLOBAL libmnl)

# All but main() is a library, for the unit tests.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(nohca_daemon STATIC ${sources})
target_link_libraries(nohca_daemon PUBLIC nohca_control nohca_cm nohca_subnet nohca_tap nohca_link
		      PkgConfig::JANSSON PkgConfig::MNL)

add_executable(nohcad main.c)
target_link_libraries(nohcad nohca_daemon)
set_target_properties(nohcad PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/nohca)
