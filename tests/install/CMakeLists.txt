# The quick tests. clone_test.sh, debian and aarch64 take minutes, and each has a make target.
function(install_test name)
	add_test(NAME install.${name}
		 COMMAND ${PROJECT_SOURCE_DIR}/tests/system/harness/run ${PROJECT_BINARY_DIR}
			 ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
	set_tests_properties(install.${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# What is sanitized is not for installing.
if(NOT NOHCA_SANITIZE)
	install_test(help)
	install_test(packages)
endif()
