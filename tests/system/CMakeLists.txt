# Tests of the built product from outside. A file's name gives it its role: see CONTRIBUTING.md.
# The programs link with the system's libibverbs and librdmacm, as any RDMA program does.

pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

# A sanitized library can be preloaded into a plain program only together with its runtime.
if(NOHCA_SANITIZE MATCHES address)
	execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
			OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

function(system_program target name source area)
	add_executable(${target} ${source})
	set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
	target_link_libraries(${target} system_${area})
endfunction()

function(system_test name)
	if(name MATCHES "_long$")
		set(configurations CONFIGURATIONS long)
	endif()
	add_test(NAME system.${name} ${configurations}
		 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/harness/run ${PROJECT_BINARY_DIR} ${ARGN})
	set_tests_properties(system.${name} PROPERTIES SKIP_RETURN_CODE 77
			     ENVIRONMENT SANITIZER_RUNTIME=${sanitizer_runtime})
	if(configurations)
		set_tests_properties(system.${name} PROPERTIES LABELS long TIMEOUT 2000
				     ENVIRONMENT "SANITIZER_RUNTIME=${sanitizer_runtime};TEST_LIMIT=1800")
	endif()
endfunction()

function(system_area area)
	file(GLOB support CONFIGURE_DEPENDS ${area}/*.c)
	list(FILTER support EXCLUDE REGEX "_(test|tool)\\.c$")
	if(support)
		add_library(system_${area} STATIC ${support})
		set(scope PUBLIC)
	else()
		add_library(system_${area} INTERFACE)
		set(scope INTERFACE)
	endif()
	target_include_directories(system_${area} ${scope} ${PROJECT_SOURCE_DIR}/tests
				   ${PROJECT_SOURCE_DIR}/src)
	target_link_libraries(system_${area} ${scope} PkgConfig::RDMA PkgConfig::CMOCKA
			      Threads::Threads)

	file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${area}/*)
	foreach(file ${files})
		if(file MATCHES "/(.*)_test\\.sh$")
			set(name ${area}.${CMAKE_MATCH_1})
			system_test(${name} ${file})
			# An iWARP port is a TCP port, which fabrics share. The area's own tests pick free ones.
			file(STRINGS ${file} on_iwarp REGEX iwarp)
			if(on_iwarp AND NOT area STREQUAL iwarp)
				set_tests_properties(system.${name} PROPERTIES RESOURCE_LOCK iwarp_ports)
			endif()
		elseif(file MATCHES "/(.*_long)\\.sh$")
			system_test(${area}.${CMAKE_MATCH_1} ${file})
		elseif(file MATCHES "/(.*)_test\\.c$")
			set(program ${area}_${CMAKE_MATCH_1}_test)
			system_test(${area}.${CMAKE_MATCH_1} nohca run --private -- ${program})
			system_program(system_${program} ${program} ${file} ${area})
		elseif(file MATCHES "/(.*)_tool\\.c$")
			system_program(tool_${CMAKE_MATCH_1} ${CMAKE_MATCH_1} ${file} ${area})
		endif()
	endforeach()
endfunction()

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(entry ${entries})
	if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${entry})
		system_area(${entry})
	endif()
endforeach()

# The wire's programs use the fixture of the verbs tests, and write packets of their own.
target_link_libraries(system_wire INTERFACE system_verbs nohca_wire)

# These iWARP programs use the kit of the connection tests.
target_link_libraries(tool_stream_cases system_cm)
target_link_libraries(tool_cm_close system_cm)
target_link_libraries(tool_cm_rules system_cm)

target_link_libraries(tool_table_cases system_verbs)
target_link_libraries(tool_huge_region system_verbs)
target_link_libraries(tool_route_cases system_cm)
target_link_libraries(tool_umad_cases ibumad)
target_link_libraries(tool_sa_burst ibumad)

# Tests may be unable to reach the source tree.
configure_file(${PROJECT_SOURCE_DIR}/docs/walk-through.md bin/walk-through.md COPYONLY)
