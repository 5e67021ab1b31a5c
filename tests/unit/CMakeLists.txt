# One program for each LAYER/NAME_test.c, linked with that layer and with the other C files of its
# folder.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(test ${tests})
	get_filename_component(layer ${test} DIRECTORY)
	string(REGEX REPLACE ".*/(.*)_test.c" "\\1" name ${test})
	file(GLOB support CONFIGURE_DEPENDS ${layer}/*.c)
	list(FILTER support EXCLUDE REGEX "_test.c$")
	add_executable(unit_${layer}_${name} ${test} ${support})
	target_include_directories(unit_${layer}_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
	target_link_libraries(unit_${layer}_${name} nohca_${layer} PkgConfig::CMOCKA pcap)
	target_compile_definitions(unit_${layer}_${name}
				   PRIVATE CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")
	add_test(NAME unit.${layer}.${name} COMMAND unit_${layer}_${name})
	set_tests_properties(unit.${layer}.${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
target_link_libraries(unit_wire_crc32c isal)
